"""Synthetic GPUs, written out as nvidia-smi would show them."""

from dataclasses import dataclass


@dataclass
class Card:
    """Links are (generation, width)."""

    bus: int
    current: tuple = (4, 16)
    maximum: tuple = (4, 16)
    own_generation: int = 4
    utilization: int = 0

    @property
    def bus_id(self):
        return f"00000000:{self.bus:02X}:00.0"

    @property
    def address(self):
        return self.bus_id[4:].lower()

    @property
    def state(self):
        return "P0" if self.utilization else "P8"


def smi_text(cards):
    opening = f"\n==============NVSMI LOG==============\n\nAttached GPUs     : {len(cards)}\n"
    return opening + "".join(
        f"""GPU {card.bus_id}
    Product Name                          : NVIDIA A100-PCIE-40GB
    MIG Mode
        Current                           : Disabled
    Serial Number                         : 1320221000{card.bus}
    PCI
        Bus Id                            : {card.bus_id}
        GPU Link Info
            PCIe Generation
                Max                       : {card.maximum[0]}
                Current                   : {card.current[0]}
                Device Current            : {card.current[0]}
                Device Max                : {card.own_generation}
                Host Max                  : N/A
            Link Width
                Max                       : {card.maximum[1]}x
                Current                   : {card.current[1]}x
    Performance State                     : {card.state}
    Utilization
        Gpu                               : {card.utilization} %
    Processes                             : None

"""
        for card in cards
    )


def smi_xml(cards):
    gpus = "".join(
        f"""\t<gpu id="{card.bus_id}">
\t\t<product_name>NVIDIA A100-PCIE-40GB</product_name>
\t\t<pci>
\t\t\t<pci_bus_id>{card.bus_id}</pci_bus_id>
\t\t\t<pci_gpu_link_info>
\t\t\t\t<pcie_gen>
\t\t\t\t\t<max_link_gen>{card.maximum[0]}</max_link_gen>
\t\t\t\t\t<current_link_gen>{card.current[0]}</current_link_gen>
\t\t\t\t\t<max_device_link_gen>{card.own_generation}</max_device_link_gen>
\t\t\t\t</pcie_gen>
\t\t\t\t<link_widths>
\t\t\t\t\t<max_link_width>{card.maximum[1]}x</max_link_width>
\t\t\t\t\t<current_link_width>{card.current[1]}x</current_link_width>
\t\t\t\t</link_widths>
\t\t\t</pci_gpu_link_info>
\t\t</pci>
\t\t<performance_state>{card.state}</performance_state>
\t\t<utilization><gpu_util>{card.utilization} %</gpu_util></utilization>
\t</gpu>
"""
        for card in cards
    )
    count = f"\t<attached_gpus>{len(cards)}</attached_gpus>\n"
    return f'<?xml version="1.0" ?>\n<nvidia_smi_log>\n{count}{gpus}</nvidia_smi_log>\n'


def smi_csv(cards):
    header = (
        "name, pci.bus_id, pstate, utilization.gpu [%], pcie.link.gen.gpumax, pcie.link.gen.max, "
        "pcie.link.gen.current, pcie.link.width.max, pcie.link.width.current\n"
    )
    return header + "".join(
        f"NVIDIA A100-PCIE-40GB, {card.bus_id}, {card.state}, {card.utilization} %, "
        f"{card.own_generation}, {card.maximum[0]}, {card.current[0]}, {card.maximum[1]}, "
        f"{card.current[1]}\n"
        for card in cards
    )
