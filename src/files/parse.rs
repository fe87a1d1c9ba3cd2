//! Turns bytes into JSON values or YAML documents, within limits.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_json::Value;

const LARGEST_FILE: u64 = 4 << 30;
const TOO_LARGE: &str = "it is larger than the limit of 4 GiB";
const DEEPEST_NESTING: usize = 128;
/// What aliases may add to the whole input.
const MOST_ALIAS_NODES: usize = 1_000_000;
const MOST_ALIAS_BYTES: usize = 64 << 20;
/// How gzip, zstd, zip, xz and bzip2 begin.
const COMPRESSED: [&[u8]; 5] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\xfd7zXZ", b"BZh"];

#[derive(Default)]
pub struct Parser {
    /// The nodes and the bytes that aliases have added so far.
    aliased: Rc<Cell<(usize, usize)>>,
}

impl Parser {
    pub fn file<T: DeserializeOwned>(&self, path: &Path) -> Result<Vec<T>> {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= LARGEST_FILE, TOO_LARGE);
        match self.stream(file) {
            // Only a `Value` lets the last of a repeated JSON key win, and it is several times slower.
            Err(error) if error.to_string().starts_with("duplicate field") && path.is_file() => self
                .stream::<Value>(File::open(path)?)?
                .into_iter()
                .map(|it| Ok(T::deserialize(it)?))
                .collect(),
            outcome => outcome,
        }
    }

    pub fn stream<T: DeserializeOwned>(&self, bytes: impl Read) -> Result<Vec<T>> {
        let mut bytes = bytes.take(LARGEST_FILE + 1);
        let documents = {
            let (mut text, mut start) =
                (DecodeReaderBytesBuilder::new().strip_bom(true).build(&mut bytes), Vec::new());
            text.by_ref().take(256).read_to_end(&mut start)?;
            if COMPRESSED.iter().any(|it| start.starts_with(it)) {
                bail!(
                    "it is compressed; unpack it first, as in `gunzip -c FILE | kubectl warmpool status --from-file -`"
                );
            }
            let marks: Vec<u8> =
                start.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(2).collect();
            let text = BufReader::with_capacity(1 << 16, start.as_slice().chain(text));
            if matches!(marks[..], [b'{', b'"'] | [b'[', b'{']) {
                self.json(text)
            } else {
                self.yaml(String::new(), text)
            }
        };
        ensure!(bytes.limit() > 0, TOO_LARGE);
        documents
    }

    fn json<T: DeserializeOwned>(&self, mut text: impl BufRead) -> Result<Vec<T>> {
        let mut documents = Vec::new();
        let read = serde_json::Deserializer::from_reader(&mut text)
            .into_iter()
            .try_for_each(|it| it.map(|it| documents.push(it)));
        match read {
            // It has stumbled over the second dash of a `---`, so the rest is YAML, of which JSON is a part.
            Err(error) if error.column() == 2 && text.fill_buf()?.starts_with(b"-") => {
                documents.extend(self.yaml("\n".repeat(error.line() - 1) + "--", text)?)
            }
            read => read?,
        }
        Ok(documents)
    }

    fn yaml<T: DeserializeOwned>(&self, mut text: String, mut rest: impl Read) -> Result<Vec<T>> {
        rest.read_to_string(&mut text)?;
        // Without aliases, a text has fewer nodes and fewer bytes of values than it has bytes, near enough.
        let (own, aliased) = (text.len() + text.len() / 2, self.aliased.clone());
        let (nodes, bytes) = aliased.get();
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_events: own + MOST_ALIAS_NODES.saturating_sub(nodes),
                max_total_scalar_bytes: own + MOST_ALIAS_BYTES.saturating_sub(bytes),
                max_nodes: usize::MAX,
                max_documents: usize::MAX,
                max_depth: DEEPEST_NESTING,
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIAS_NODES },
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
            legacy_octal_numbers: true,
            emit_comments: false,
            // The lines around an error could hold a Secret.
            with_snippet: false,
        };
        let options = options.with_budget_report(move |it| {
            aliased.set((
                nodes + it.events.saturating_sub(own),
                bytes + it.total_scalar_bytes.saturating_sub(own),
            ))
        });
        serde_saphyr::from_multiple_with_options(&text, options).map_err(explain)
    }
}

fn explain(error: serde_saphyr::Error) -> anyhow::Error {
    if error.budget_breach().is_none() {
        return anyhow!("{error}");
    }
    let aliases = format!("{MOST_ALIAS_NODES} nodes and {} MiB from aliases", MOST_ALIAS_BYTES >> 20);
    anyhow!("it is past the limit of {DEEPEST_NESTING} levels of nesting, or of {aliases} ({error})")
}
