from kubeplace.model import storage, tags
from kubeplace.model.objects import Obj, dig, key_of
from kubeplace.scheduler.counting import Tally, Trials
from kubeplace.scheduler.plugin import Failure, Plugin, Reason, Refusal, naming
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import Mask

_IN_USE = Failure(
    Reason.VOLUME_LIMIT,
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
    final=False,
)


class VolumeRestrictions(Plugin):
    """Let only one pod at a time use a ReadWriteOncePod claim."""

    name = "VolumeRestrictions"
    follows_pods = True

    def prepare(self, args: Obj) -> None:
        store, keys = self.state.store, self.pod.cls.claims
        for key in keys:
            if key not in store.all(storage.CLAIM) and not storage.kind_left_out(store, key):
                message = f'persistentvolumeclaim "{key.partition("/")[2]}" not found'
                self.refusal = Refusal(self.name, Reason.VOLUME, message, f"the claim {key} does not exist")
                return
        claims = storage.claims_of(store, keys)
        self._exclusive = [key_of(claim) for claim in claims if "ReadWriteOncePod" in dig(claim, "spec", "accessModes")]
        self._users = [_users(self.state, key) for key in self._exclusive]
        self.failures = [_IN_USE] * len(self._users)

    def filter(self, trials: Trials) -> list[Mask]:
        return [users.total(trials) > 0 for users in self._users]

    def describe(self, failure: int, row: int) -> list[str]:
        users = naming(self._users[failure].pods_around(None))
        return [f"the ReadWriteOncePod claim {self._exclusive[failure]} is in use by {users}"]


@remembered
def _users(state: State, claim: str) -> Tally:
    return Tally(state, [tags.using_claim(claim)], lambda pod: claim in pod.cls.claims, state.table.names)
