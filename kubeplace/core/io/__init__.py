"""Read files, tables and live clusters into validated objects, and write saved clusters.

Start with `read` in `objects/validate.py`. It calls `files/` to parse the sources, and then validates each object.
`tables/` reads CSV files and DataFrames, `live.py` lists a live cluster, and `config.py` reads the scheduler's
configuration.
"""

from kubeplace.core.io.config import Config, Profile, read_config
from kubeplace.core.io.ec2 import (
    EC2_DEVICES,
    EC2_LABEL_PREFIX,
    ec2_name_labels,
    eviction_threshold,
    kube_reserved,
    read_ec2_types,
)
from kubeplace.core.io.files import decode, yaml
from kubeplace.core.io.files.decode import Source, is_file, named_stream, objects
from kubeplace.core.io.files.members import in_archive
from kubeplace.core.io.files.missing_lists import not_loaded, only_some_namespaces
from kubeplace.core.io.files.save import (
    as_json,
    as_yaml,
    holds_other_than_html,
    refuse_overwriting,
    save,
    write_atomically,
)
from kubeplace.core.io.files.streams import ByteLimit, decompressed
from kubeplace.core.io.kubeconfig import kubeconfig_names
from kubeplace.core.io.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_NODES, MAX_OBJECT_BYTES, MAX_PODS, TOO_DEEP
from kubeplace.core.io.live import Client, Unlisted, connect
from kubeplace.core.io.objects.declared_kinds import declared_in
from kubeplace.core.io.objects.document import Document
from kubeplace.core.io.objects.validate import read
from kubeplace.core.io.options import (
    boolean,
    choice,
    feature_gates,
    number,
    read_options,
    refuse_unknown,
    whole,
    word_list,
)
from kubeplace.core.io.saved_format import (
    WITHOUT_PODS,
    ObjectNote,
    as_config_map,
    from_config_map,
    is_saved_state,
    verify_digest,
    with_digest,
)
from kubeplace.core.io.tables.cells import Cells
from kubeplace.core.io.tables.columns import REQUIRED_COLUMNS, note_memory, parse_labels
from kubeplace.core.io.tables.jobs import JobRow, JobTable, read_jobs
from kubeplace.core.io.tables.nodes import PRICE, PriceList, price_of, read_nodes, read_price_table, read_type_table
from kubeplace.core.io.tables.pods import read_pods
from kubeplace.core.io.tables.sheets import Table, read_sheet, read_text
