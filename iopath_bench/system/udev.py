"""Names from udev's database. Without libudev there are none, and without udevd hardly any."""

from collections.abc import Mapping


def pci_names() -> dict[str, str] | None:
    """By address, or `None` without libudev. A machine can have these and no pci.ids."""
    devices = _properties("pci")
    if devices is None:
        return None
    return {
        address: f"{properties.get('ID_VENDOR_FROM_DATABASE', '')} {model}".strip()
        for address, properties in devices.items()
        if (model := properties.get("ID_MODEL_FROM_DATABASE"))
    }


def drive_models() -> dict[str, str]:
    """By kernel name. sysfs cuts a SATA drive's model to 16 characters."""
    return {
        name: model.replace("_", " ")
        for name, properties in (_properties("block") or {}).items()
        if (model := properties.get("ID_MODEL"))
    }


def _properties(subsystem: str) -> dict[str, Mapping[str, str]] | None:
    import pyudev  # only now: it takes a tenth of the time that `check-links` may

    try:
        devices = pyudev.Context().list_devices(subsystem=subsystem)
        return {device.sys_name: device.properties for device in devices}
    except (ImportError, OSError):
        return None
