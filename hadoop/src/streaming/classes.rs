//! The Java classes whose behaviour Plimsoll has built in. Any other is refused by name.

use plimsoll_common::{Error, Result, step::Compression};

/// The classes that can fill one role, by their names without a package.
pub struct Classes<T: 'static> {
    role: &'static str,
    known: &'static [(&'static str, T)],
}

impl<T: Copy> Classes<T> {
    pub fn find(&self, class: &str) -> Result<T> {
        let name = match class.rsplit_once('.') {
            Some((package, name)) if package.starts_with("org.apache.hadoop.") => name,
            _ => class,
        };
        let found = self.known.iter().find(|(known, _)| *known == name);
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let known: Vec<_> = self.known.iter().map(|(name, _)| *name).collect();
            Error::usage(format!(
                "Plimsoll runs no Java, and has no {} {class}; it has Hadoop's {}",
                self.role,
                known.join(", ")
            ))
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum InputFormat {
    Text,
    KeyValue,
    NLine,
    FixedLength,
}

/// What a class does as a mapper, combiner or reducer.
#[derive(Clone, Copy, PartialEq)]
pub enum BuiltIn {
    Identity,
    Selection,
    Aggregate,
}

pub const INPUT_FORMATS: Classes<InputFormat> = Classes {
    role: "input format",
    known: &[
        ("TextInputFormat", InputFormat::Text),
        ("KeyValueTextInputFormat", InputFormat::KeyValue),
        ("NLineInputFormat", InputFormat::NLine),
        ("FixedLengthInputFormat", InputFormat::FixedLength),
    ],
};

/// Whether the format writes anything.
pub const OUTPUT_FORMATS: Classes<bool> = Classes {
    role: "output format",
    known: &[("TextOutputFormat", true), ("NullOutputFormat", false)],
};

pub const MAPPERS: Classes<BuiltIn> = Classes {
    role: "mapper class",
    known: &[
        ("IdentityMapper", BuiltIn::Identity),
        ("FieldSelectionMapReduce", BuiltIn::Selection),
    ],
};

pub const COMBINERS: Classes<BuiltIn> = Classes {
    role: "combiner class",
    known: &[
        ("IdentityReducer", BuiltIn::Identity),
        ("ValueAggregatorCombiner", BuiltIn::Aggregate),
    ],
};

pub const REDUCERS: Classes<BuiltIn> = Classes {
    role: "reducer class",
    known: &[
        ("IdentityReducer", BuiltIn::Identity),
        ("FieldSelectionMapReduce", BuiltIn::Selection),
        ("ValueAggregatorReducer", BuiltIn::Aggregate),
    ],
};

/// Whether the partitioner looks at the key's fields.
pub const PARTITIONERS: Classes<bool> = Classes {
    role: "partitioner",
    known: &[("HashPartitioner", false), ("KeyFieldBasedPartitioner", true)],
};

/// Whether the comparator looks at the key's fields.
pub const COMPARATORS: Classes<bool> = Classes {
    role: "comparator",
    known: &[("Text$Comparator", false), ("KeyFieldBasedComparator", true)],
};

pub const KEY_CLASSES: Classes<()> =
    Classes { role: "key class", known: &[("Text", ()), ("LongWritable", ())] };

pub const CODECS: Classes<Compression> = Classes {
    role: "codec",
    known: &[
        ("DefaultCodec", Compression::Zlib),
        ("DeflateCodec", Compression::Zlib),
        ("GzipCodec", Compression::Gzip),
        ("BZip2Codec", Compression::Bzip2),
        ("ZStandardCodec", Compression::Zstd),
    ],
};
