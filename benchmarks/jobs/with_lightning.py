import time

import lightning
import parts
import torch


class Module(lightning.LightningModule):
    def __init__(self, step_s):
        super().__init__()
        self.step_s, self.layer = step_s, torch.nn.Linear(parts.FEATURES, 2)

    def training_step(self, batch):
        time.sleep(self.step_s)
        return parts.loss_of(self.layer, batch)

    def validation_step(self, batch):
        self.layer(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


if __name__ == "__main__":
    options = parts.read_options()
    torch.set_num_threads(1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=-1,
        max_time={"seconds": options.seconds},
        logger=False,
        enable_progress_bar=False,
    )
    loaders = parts.make_loader(options), parts.make_loader(options, 2 * parts.BATCH_SIZE)
    trainer.fit(Module(options.step_ms / 1000), *loaders)
