//! The names of the Hadoop settings that Plimsoll knows.

/// A setting's present name, and then its older ones.
pub type Names = &'static [&'static str];

macro_rules! settings {
    ($($constant:ident: $($name:literal)+;)*) => {
        $(pub const $constant: Names = &[$($name),+];)*
        pub const KNOWN: &[Names] = &[$($constant),*];
    };
}

settings! {
    JOB_NAME: "mapreduce.job.name" "mapred.job.name";
    DEFAULT_FS: "fs.defaultFS" "fs.default.name";
    INPUT_DIR: "mapreduce.input.fileinputformat.inputdir" "mapred.input.dir";
    OUTPUT_DIR: "mapreduce.output.fileoutputformat.outputdir" "mapred.output.dir";
    REDUCES: "mapreduce.job.reduces" "mapred.reduce.tasks";
    MAPS: "mapreduce.job.maps" "mapred.map.tasks";
    MIN_SPLIT: "mapreduce.input.fileinputformat.split.minsize" "mapred.min.split.size";
    LOCAL_BLOCK: "fs.local.block.size";
    DFS_BLOCK: "dfs.blocksize" "dfs.block.size";
    RECURSIVE: "mapreduce.input.fileinputformat.input.dir.recursive" "mapred.input.dir.recursive";
    RECORD_DELIMITER: "textinputformat.record.delimiter";
    RECORD_LENGTH: "fixedlengthinputformat.record.length";
    LINES_PER_MAP: "mapreduce.input.lineinputformat.linespermap"
        "mapred.line.input.format.linespermap";
    INPUT_KEY_SEPARATOR: "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
        "key.value.separator.in.input.line";
    IGNORE_KEY: "stream.map.input.ignoreKey";
    MAP_INPUT_SEPARATOR: "stream.map.input.field.separator";
    MAP_OUTPUT_SEPARATOR: "stream.map.output.field.separator";
    MAP_KEY_FIELDS: "stream.num.map.output.key.fields";
    REDUCE_INPUT_SEPARATOR: "stream.reduce.input.field.separator";
    REDUCE_OUTPUT_SEPARATOR: "stream.reduce.output.field.separator";
    REDUCE_KEY_FIELDS: "stream.num.reduce.output.key.fields";
    OUTPUT_SEPARATOR: "mapreduce.output.textoutputformat.separator"
        "mapred.textoutputformat.separator";
    KEY_FIELD_SEPARATOR: "mapreduce.map.output.key.field.separator"
        "map.output.key.field.separator";
    PARTITION_FIELDS: "num.key.fields.for.partition";
    PARTITIONER_OPTIONS: "mapreduce.partition.keypartitioner.options"
        "mapred.text.key.partitioner.options";
    COMPARATOR_OPTIONS: "mapreduce.partition.keycomparator.options"
        "mapred.text.key.comparator.options";
    COMPARATOR: "mapreduce.job.output.key.comparator.class" "mapred.output.key.comparator.class";
    GROUPING_COMPARATOR: "mapreduce.job.output.group.comparator.class"
        "mapred.output.value.groupfn.class";
    MAP_KEY_CLASS: "mapreduce.map.output.key.class" "mapred.mapoutput.key.class";
    MAPPER_CLASS: "mapred.mapper.class";
    COMBINER_CLASS: "mapred.combiner.class";
    REDUCER_CLASS: "mapred.reducer.class";
    PARTITIONER_CLASS: "mapred.partitioner.class";
    SELECTION_SEPARATOR: "mapreduce.fieldsel.data.field.separator" "mapred.data.field.separator";
    MAP_SELECTION: "mapreduce.fieldsel.map.output.key.value.fields.spec"
        "map.output.key.value.fields.spec";
    REDUCE_SELECTION: "mapreduce.fieldsel.reduce.output.key.value.fields.spec"
        "reduce.output.key.value.fields.spec";
    COMPRESS: "mapreduce.output.fileoutputformat.compress" "mapred.output.compress";
    CODEC: "mapreduce.output.fileoutputformat.compress.codec" "mapred.output.compression.codec";
    EXIT_IS_FAILURE: "stream.non.zero.exit.is.failure";
    TIMEOUT: "mapreduce.task.timeout" "mapred.task.timeout";
    MAP_ATTEMPTS: "mapreduce.map.maxattempts" "mapred.map.max.attempts";
    REDUCE_ATTEMPTS: "mapreduce.reduce.maxattempts" "mapred.reduce.max.attempts";
    MAPS_PER_NODE: "mapreduce.tasktracker.map.tasks.maximum" "mapred.tasktracker.map.tasks.maximum";
    CACHE_FILES: "mapreduce.job.cache.files" "mapred.cache.files";
    CACHE_ARCHIVES: "mapreduce.job.cache.archives" "mapred.cache.archives";
    MAP_ENV: "mapreduce.map.env" "mapred.map.child.env" "mapred.child.env";
    REDUCE_ENV: "mapreduce.reduce.env" "mapred.reduce.child.env" "mapred.child.env";
    PATH_FILTER: "mapreduce.input.pathFilter.class" "mapred.input.pathFilter.class";
    MAP_INPUT_IO: "stream.map.input";
    MAP_OUTPUT_IO: "stream.map.output";
    REDUCE_INPUT_IO: "stream.reduce.input";
    REDUCE_OUTPUT_IO: "stream.reduce.output";
}

/// Settings that can change a result in Hadoop, and what happens here instead.
pub const NOT_HONOURED: &[(Names, &str)] = &[
    (
        &["mapreduce.input.linerecordreader.line.maxlength", "mapred.linerecordreader.maxlength"],
        "long lines are kept",
    ),
    (
        &["mapreduce.map.failures.maxpercent", "mapreduce.reduce.failures.maxpercent"],
        "a task that keeps failing fails the job",
    ),
];

/// Real settings that change nothing here, and are close to a known one in spelling.
pub const LOOKALIKES: &[&str] = &[
    "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.max.split.size",
    "mapreduce.job.tags",
    "mapreduce.job.jar",
    "mapreduce.job.map.class",
    "mapred.output.key.class",
    "mapreduce.job.output.key.class",
];

/// The known name that `name` is probably a slip for.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distance = |known: &str| strsim::damerau_levenshtein(&name, &known.to_lowercase());
    let similar = known.filter(|known| known.len().abs_diff(name.len()) <= 3);
    let (distance, known) = similar.map(|known| (distance(known), known)).min()?;
    (distance <= (1 + name.len() / 12).min(3)).then_some(known)
}
