"""Explain why each NodePool launches no node for a pod. Karpenter's own message is often misleading.

For each pool, the pod is tried alone on a new node. The checks run in a fixed order, each narrowing the offerings that
the previous one left, and the first to leave none gives the reason.
"""

from collections.abc import Sequence

from kubeplace.addons.karpenter.constraints import Constraint, TopologyKind
from kubeplace.addons.karpenter.managed import pool_name
from kubeplace.addons.karpenter.node_claim import Narrowed, NodeClaim
from kubeplace.addons.karpenter.node_pool import NODES
from kubeplace.addons.karpenter.offerings import Bits, first_row, rows_in
from kubeplace.addons.karpenter.overlays import overlays_on
from kubeplace.addons.karpenter.plan import Plan
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.providers import CAPACITY_TYPE, KWOK, NODE_POOL_LABEL
from kubeplace.addons.karpenter.rejections import PoolCause, PoolRejection
from kubeplace.addons.karpenter.requirements import with_rules
from kubeplace.addons.karpenter.sandbox import Sandbox
from kubeplace.addons.karpenter.template import NodeClaimTemplate
from kubeplace.core.model import (
    CPU,
    GPU,
    HOSTNAME,
    PODS,
    STORAGE,
    ZONE,
    Node,
    Pod,
    Requirement,
    counted,
    is_extended,
    listed,
    readable,
    untolerated,
)
from kubeplace.errors import suggestion

TRANSIENT_CAUSES = (PoolCause.TOPOLOGY, PoolCause.LIMIT, PoolCause.PLUGIN)  # these depend on what runs where


def why_ignored(sandbox: Sandbox, pod: Pod) -> str:
    """Why Karpenter does not even try to find a node for a Pending pod. Empty if it does."""
    rules = pod.spec.node_rules
    on_labels = [*rules.selector.requirements, *(rule for term in rules.required or () for rule in term.on_labels)]
    if any(term.on_name for term in rules.required or ()) or any(rule.key == HOSTNAME for rule in on_labels):
        return "It ignores a pod that selects nodes by name"
    if Requirement(NODE_POOL_LABEL, "DoesNotExist") in sandbox.pools.relaxations(pod.spec)[0].rules:
        return "The pod asks not to run on Karpenter's nodes"
    if pod.spec.manifest.get("resourceClaims"):
        return "It ignores a pod that uses ResourceClaims"
    if refusal := sandbox.volumes.reach(pod).refusal:
        return f"It ignores the pod, as {refusal}"
    return ""


def objections(plan: Plan, pod: Pod) -> list[PoolRejection]:
    """Each pool's reason for rejecting a pod that the plan could not place, in the order the pools are tried."""
    sandbox, attempt = plan.sandbox, plan.last_attempt(pod)
    pools, found = sandbox.pools, []
    known = sandbox.rejections.setdefault((attempt.needs, attempt.volumes), {})
    for name, pool in pools.by_name.items():
        template = pools.templates.get(name) or NodeClaimTemplate(pool, pools.offerings, (), 0)
        rejection = known.get(name) or _PoolCheck(plan, pod, template).objection()
        if rejection.cause not in TRANSIENT_CAUSES:
            known[name] = rejection
        if not rejection.is_final and (exhausted := _exhausted_limit(plan, template, attempt.needs)):
            text = rejection.text if rejection.cause is PoolCause.LIMIT else f"{exhausted}, and {rejection.text}"
            rejection = rejection._replace(cause=PoolCause.LIMIT, text=text, is_final=True, is_certain=True)
        found.append(rejection)
    return found


class _PoolCheck:
    """Tries one pod, alone and without its preferences, on a new node of one pool."""

    def __init__(self, plan: Plan, pod: Pod, template: NodeClaimTemplate) -> None:
        self._plan, self._pod, self._template = plan, pod, template
        self._pool, self._offerings = template.pool, template.offerings
        self._attempt = plan.last_attempt(pod)
        self._needs = self._attempt.needs
        self._claim = NodeClaim(template, template.options, -1)
        self._narrowed = Narrowed(template.options, with_rules(template.requirements, self._needs.rules))
        self._is_certain, self._holds_for_any_type, self._unmet = True, False, ""  # a failing check may change these

    def objection(self) -> PoolRejection:
        is_selected = self._template.could_meet(self._pod.spec.node_rules)
        checks = (
            (PoolCause.REQUIREMENT, self._requirements, not is_selected),
            (PoolCause.TAINT, self._taints, True),
            (PoolCause.POOL, self._unused, True),
            (PoolCause.HOST_PORT, self._ports, True),
            (PoolCause.INSTANCE_TYPE, self._labels_of_types, False),
            (PoolCause.VOLUME, self._volumes, False),
            (PoolCause.INSTANCE_TYPE, self._size, False),
            (PoolCause.MIN_VALUES, self._min_values, False),
            (PoolCause.TOPOLOGY, self._hosts, True),
            (PoolCause.TOPOLOGY, self._domains, False),
            (PoolCause.LIMIT, self._limits, False),
            (PoolCause.PLUGIN, self._user_filter, False),
        )
        unknown = PoolCause.TOPOLOGY, "no new node meets all of the pod's rules at once", False
        failures = ((cause, text, final) for cause, check, final in checks if (text := check()))
        cause, text, is_final = next(failures, unknown)
        is_tolerated = not self._taints()
        is_certain = self._is_certain or not is_tolerated or (cause is not PoolCause.POOL and bool(self._unused()))
        is_final = is_certain and (is_final or self._holds_for_any_type or not is_tolerated)
        wanted = is_selected or not is_certain, self._has_devices(), is_tolerated
        asked = sum(
            rule.operator == "In" and self._pool.labels.get(rule.key) in rule.values for rule in self._needs.rules
        )
        return PoolRejection(self._pool.name, cause, text, is_final, *wanted, is_certain, asked, self._unmet)

    def _members(self) -> list[Node]:
        return [node for node in self._plan.sandbox.pools.catalog.nodes if pool_name(node) == self._pool.name]

    def _unused(self) -> str:
        replicas = self._pool.manifest["spec"].get("replicas")
        if replicas and not self._pool.refusal and (missing := replicas - len(self._members())) > 0:
            self._is_certain = False
            return f"it has yet to launch {counted(missing, 'node')} for its replicas, which is not modelled"
        return self._pool.why_unused()

    def _has_devices(self) -> bool | None:
        devices = {name: 1 for name in self._needs.requests if is_extended(name)}
        having = self._offerings.with_room_for(self._offerings.all, devices, {})
        allowed = self._template.offered & self._offerings.meeting(self._pool.all_rules)
        return not devices or (bool(having & allowed) if having else None)

    def _narrow(self, options: Bits) -> bool:
        """Narrow the options and return True, or return False if that would leave none."""
        if options := options & self._narrowed.options:
            self._narrowed = self._narrowed._replace(options=options)
        return bool(options)

    def _taints(self) -> str:
        taints = untolerated(self._pool.taints, self._needs.spec.tolerations, self._needs.effects)
        return f"the pod does not tolerate its taint{'s' if len(taints) > 1 else ''} {listed(taints)}" if taints else ""

    def _requirements(self) -> str:
        if self._needs.required.on_name:
            return f"the pod is pinned by {listed(self._needs.required.on_name)}"
        if (key := self._template.conflict(self._needs.rules)) is None:
            return ""
        wanted = listed(rule for rule in self._needs.rules if rule.key == key)
        if self._template.can_have_label(key) or self._pool.provider.is_known:
            self._unmet = wanted
        if not self._template.can_have_label(key):
            is_on_nodes = any(key in node.labels for node in self._members())
            if not self._pool.provider.is_known and (is_on_nodes or "/" in key):
                self._is_certain = False
                return f"the pod wants {wanted}, and it is not known whether the pool's provider sets that label"
            hint = suggestion(key, sorted({*self._template.requirements, *self._offerings.keys})).strip()
            hint = "its nodes got it after they had started" if is_on_nodes else hint
            return f"the pod wants {wanted}, and the pool neither sets nor allows that label" + (hint and f" ({hint})")
        if own := self._template.requirements.get(key):
            return f"the pod wants {wanted}, and the pool requires {listed(own)}"
        return f"the pod wants {wanted}, which no node can meet"

    def _ports(self) -> str:
        for daemon in self._template.daemons:
            for port in self._needs.spec.ports:
                if any(map(port.clashes_with, daemon.pod.spec.ports)):
                    return f"host port {port} is held on every new node by {daemon.pod.workload}"
        return ""

    def _labels_of_types(self) -> str:
        if not self._template.offered:
            return "no instance type is known"
        if not self._template.options:
            unmet = self._minimal_conflict(self._pool.all_rules, self._template.offered)
            return self._only_reserved(unmet) or f"no instance type meets its requirements: {listed(unmet, 8)}"
        if not self._narrow(self._offerings.meeting(self._needs.rules)):
            unmet = self._minimal_conflict(self._needs.rules, self._template.options)
            return self._only_reserved(unmet) or f"no instance type that it allows has {listed(unmet, 8)}"
        return ""

    def _only_reserved(self, unmet: list[Requirement]) -> str:
        node_class = self._pool.node_class
        is_wanted = any(rule.key == CAPACITY_TYPE and "reserved" in rule.values for rule in unmet)
        if not is_wanted or (node_class.manifest and not node_class.has_reservations):
            return ""
        self._is_certain = False
        return "only a capacity reservation would do, and those are not modelled"

    def _minimal_conflict(self, rules: Sequence[Requirement], among: Bits) -> list[Requirement]:
        """Reduce rules that no offering meets to a minimal subset that still no offering meets."""
        kept = list(rules)
        for rule in rules:
            if not among & self._offerings.meeting(others := [other for other in kept if other != rule]):
                kept = others
        return kept

    def _volumes(self) -> str:
        reach = self._attempt.volumes
        if self._narrow(reach.offerings):
            self._narrowed = Narrowed(self._narrowed.options, with_rules(self._narrowed.requirements, reach.rules))
            return ""
        if reach.rules:
            return f"the pod's volumes need {listed(reach.rules)}, where the pool can launch nothing for it"
        return reach.refusal or "the pod's volumes cannot be used from a new node"

    def _size(self) -> str:
        requests, overhead = self._needs.requests, self._template.overhead
        rules = (*self._needs.rules, *self._attempt.volumes.rules)
        wanted = [rule for rule in rules if rule.key in self._offerings.keys]
        which = f"no instance type that it allows{f' with {listed(wanted)}' if wanted else ''}"
        if why := self._overlaid():
            return why
        for resource, amount in requests.items():
            most, taken = (
                self._offerings.allocatable(resource).largest(self._narrowed.options),
                overhead.get(resource, 0),
            )
            if amount + taken > most and (why := self._beyond_the_types(resource, amount, most)):
                return why
            if not most:
                hint = " (a table gives it as ephemeral_storage)" if resource == STORAGE else ""
                return f"{which} has {resource}{hint}"
            if amount + taken > most:
                daemons = f", of which DaemonSets take {readable(resource, taken)}" if taken else ""
                largest = f"the largest offers {readable(resource, most)}{daemons}"
                return f"{which} has room for {describe_amount(resource, amount)}: {largest}"
        if self._narrow(self._offerings.with_room_for(self._claim.options, requests, overhead)):
            return ""
        amounts = listed(describe_amount(resource, amount) for resource, amount in requests.items() if resource != PODS)
        return f"{which} has room for {amounts or 'the pod'} at once{', beside the DaemonSets' if overhead else ''}"

    def _overlaid(self) -> str:
        """If no option has room, say which NodeOverlay may add what it lacks."""
        sandbox, requests, overhead = self._plan.sandbox, self._needs.requests, self._template.overhead
        options = self._narrowed.options
        if self._offerings.with_room_for(options & self._claim.options, requests, overhead):
            return ""
        overlays = overlays_on(sandbox.cluster.actual, sandbox.pools, self._template, options)
        rest = {name: amount for name, amount in requests.items() if all(name not in o.capacity for o in overlays)}
        roomy = self._offerings.with_room_for(options, rest, overhead)
        for overlay in overlays_on(sandbox.cluster.actual, sandbox.pools, self._template, roomy):
            if added := [name for name in overlay.capacity if name in requests or name in overhead]:
                self._is_certain = False
                return f"NodeOverlay {overlay.name} may give its nodes {listed(added)}, which is not modelled"
        return ""

    def _beyond_the_types(self, resource: str, amount: int, most: int) -> str:
        """Why no option has enough of a resource, if the cause lies with the provider or the node class."""
        node_class, provider = self._pool.node_class, self._pool.provider
        kinds = [self._offerings.rows[row].kind for row in rows_in(self._narrowed.options)]
        is_stated = all(resource in kind.stated for kind in kinds)
        needs = f"the pod needs {readable(STORAGE, amount)} of disk"
        if not provider.knows(resource):
            self._holds_for_any_type = True
            return f"Karpenter launches no node for {resource}, which a node gets only after it has started"
        if resource == STORAGE and node_class.manifest and not node_class.uses_instance_store:
            self._holds_for_any_type = True
            name = node_class.manifest["metadata"]["name"]
            return f"{needs}, and its {provider.kind} {name} leaves {readable(STORAGE, most)} for pods"
        if is_stated or provider is KWOK:
            return ""
        if resource == STORAGE and not node_class.knows_disk:
            self._is_certain = False
            return f"{needs}, and the pool's node class, which sets its size, is not loaded"
        if is_extended(resource) and resource != GPU and self._plan.sandbox.pools.catalog.is_complete:
            self._is_certain = False
            return f"the instance types do not say which of them have {describe_amount(resource, amount)}"
        return ""

    def _min_values(self) -> str:
        is_strict = self._plan.sandbox.pools.flags.min_values_policy == "Strict"
        if not is_strict:
            self._claim.min_values = {}
        if (key := self._claim.unmet_min_values(self._narrowed.options)) is None:
            return ""
        found = self._template.count_values(key, self._narrowed.options)
        least = self._claim.min_values[key]
        return f"its minValues asks for {least} values of {key}, and the instance types that would do have {found}"

    def _hosts(self) -> str:
        for constraint in self._attempt.per_host:
            if not constraint.admits_host(self._claim.name):
                return f"the pod must share a node with {constraint.selector}, and a new node has no such pod"
        return ""

    def _domains(self) -> str:
        for constraint, domains in self._plan.allowed_domains(self._attempt):
            if not (narrowed := self._claim.narrowed_to_domains(self._narrowed, constraint, domains)):
                return self._no_domain(constraint, domains)
            self._narrowed = narrowed
        return ""

    def _no_domain(self, constraint: Constraint, domains: list[str]) -> str:
        key, rule = constraint.group.key, f"{constraint.kind.value} ({constraint.selector})"
        if not self._template.domains(key) and not domains:
            if key == ZONE:
                return f"the {rule} goes by {key}, and no node, pool or instance type names a zone"
            return f"the {rule} goes by {key}, and the pool names no value for that label"
        if domains:
            possible_domains = self._claim.possible_domains(key, domains, self._narrowed.requirements)
            tried = [domain for choice in constraint.choices(possible_domains) for domain in choice] or domains
            where = Requirement(key, "In", tuple(tried))
            return f"the {rule} needs {where}, where the pool can launch nothing for the pod"
        if constraint.kind is TopologyKind.AFFINITY:
            return f"the {rule} finds no such pod in any {key} that the pod may use"
        few = f", as there are fewer than minDomains {constraint.min_domains}" if constraint.min_domains > 1 else ""
        return f"the {rule} rules out every {key}{few}"

    def _limits(self) -> str:
        for resource in self._pool.limits:
            if not self._narrow(self._plan.within_limit(self._template, resource)):
                if resource == NODES or self._plan.remaining(self._template)[resource] <= 0:
                    return _limit(self._plan, self._template, resource)
                least = min(
                    self._offerings.rows[row].kind.capacity[resource] for row in rows_in(self._narrowed.options)
                )
                smallest = f"the smallest instance type that would do has {readable(resource, least)}"
                return f"{_limit(self._plan, self._template, resource)}, and {smallest}"
        too_few = self._min_values()
        return too_few and f"within its limits, {too_few}"

    def _user_filter(self) -> str:
        if not (user_filter := self._attempt.user_filter):
            return ""
        why = user_filter(*self._claim.as_node(first_row(self._narrowed.options), self._narrowed.requirements))
        return f"a plugin refuses every instance type ({why})" if why else ""


def _exhausted_limit(plan: Plan, template: NodeClaimTemplate, needs: PodNeeds) -> str:
    """Describe a limit that has no room even for the pod's own requests, if there is one."""
    for resource, left in plan.remaining(template).items():
        if left < (1 if resource == NODES else needs.requests.get(resource, 0)):
            return _limit(plan, template, resource)
    return ""


def _limit(plan: Plan, template: NodeClaimTemplate, resource: str) -> str:
    most, left = template.pool.limits[resource], plan.remaining(template)[resource]
    state = f"leaves {readable(resource, left)}" if left > 0 else "is reached"
    if resource != NODES and any(claim.pool is template.pool for claim in plan.claims):
        state += " (with each node of this batch counted at its largest)"
    return f"its limit of {describe_amount(resource, most)} {state}"


def describe_amount(resource: str, amount: int) -> str:
    if resource in (NODES, PODS):
        return counted(amount, resource.removesuffix("s"))
    return f"{readable(resource, amount)} {'CPU' if resource == CPU else resource}"
