"""The immutable `Cluster` that users work with: loading it, editing it and saving it.

Read `cluster.py` first. `loading.py` and `applying.py` put objects into its store, and `controllers.py` creates their
pods. `edits.py` defines `Edit`, with more edits in `node_edits.py` and `pod_edits.py`. `new_nodes.py` decides what runs
on a new node.
"""

from kubeplace.core.cluster.applying import change_workload, check_workload, notes_on, notes_on_unstarted_sets
from kubeplace.core.cluster.cluster import (
    EDIT_WATCHERS,
    Cluster,
    edited,
    load,
    object_counts,
    store_of,
    with_instance_types,
)
from kubeplace.core.cluster.controllers import active_pods, has_pods, make_claims, refusals_of, workload_of
from kubeplace.core.cluster.device_edits import (
    ClaimEdit,
    SetDeviceRequests,
    TaintDevices,
    TolerateDevices,
    claim_sources,
    requests_in,
    source_of,
)
from kubeplace.core.cluster.edits import Apply, Delete, Edit, Scale, call, check_count, kubectl, kubectl_object
from kubeplace.core.cluster.frames import from_frames
from kubeplace.core.cluster.horizontal_autoscalers import (
    AUTOSCALER_READERS,
    HPA,
    Activation,
    AutoscalerReader,
    Behavior,
    HorizontalAutoscaler,
    Metric,
    ScalingPolicy,
    ScalingRules,
    autoscaler_kinds,
    horizontal_autoscalers,
)
from kubeplace.core.cluster.instance_types import (
    CAPACITY_TYPE,
    SPOT_LABELS,
    at_prices,
    capacity_type_of,
    enriched,
    instance_types_in,
    is_spot,
    is_type_label,
    listed_price,
    node_price,
    price_list,
    type_name,
    types_of,
    with_capacity_type,
    with_known_prices,
)
from kubeplace.core.cluster.live import from_kubeconfig
from kubeplace.core.cluster.loading import load_documents, load_into, read_for
from kubeplace.core.cluster.names import (
    SHORT_NAMES,
    Nodes,
    find_nodes,
    find_pod,
    find_reference,
    find_target,
    is_selector,
    kubectl_nodes,
    names_pod,
    target_of,
    written_spec,
)
from kubeplace.core.cluster.new_nodes import Daemon, NewNode, NewNodes, copied_to, daemon_from_pods, objects_on
from kubeplace.core.cluster.node_edits import Cordon, Resize, SetLabels, SetTaints, covers, label_changes
from kubeplace.core.cluster.node_templates import (
    STARTUP_PREFIXES,
    ZoneLabels,
    copy_node,
    is_stripped_by_autoscaler,
    node_names,
    node_of_type,
    permanent_taints,
    shared_labels,
    with_price,
)
from kubeplace.core.cluster.patches import MERGE_KEYS, delete_commands, fresh_copy, needs_recreating, strategic_patch
from kubeplace.core.cluster.pod_edits import SetNodeSelector, SetRequests, SpecEdit, Tolerate, Untolerate
from kubeplace.core.cluster.tables import AMOUNT_TYPES, amount_cells, frame, node_table, pool_table
from kubeplace.core.cluster.type_files import Tables, read_instance_types
from kubeplace.core.cluster.unchecked import unchecked_in_cluster
