"""Lightning's cluster environments, chosen by the launcher that `Devices` has found."""

from lightning.fabric.plugins import environments


class OneDevicePerTask(environments.SLURMEnvironment):
    """Tasks that each see only their own GPU. To Lightning, each is a node with one device."""

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self.global_rank()

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """SLURM's counts of tasks and nodes are not the ones that Lightning is given."""


def environment(launcher: str | None) -> environments.ClusterEnvironment:
    """Lightning's own detection is not used: it takes a batch script for one of its job's tasks."""
    if launcher == "SLURM":
        return environments.SLURMEnvironment(auto_requeue=False)
    return environments.TorchElasticEnvironment() if launcher else environments.LightningEnvironment()
