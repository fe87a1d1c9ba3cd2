//! Reads a manifest or a list of them in one pass, whatever the order of its keys, so that a
//! large file is never held whole and an error keeps its line.

use crate::snapshot::history::History;
use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, StringDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::objects::{Kind, Object, Siblings};
use crate::snapshot::history::HISTORY_KIND;
use crate::snapshot::saved::{COVERAGE_KIND, Contents, Coverage, END_KIND, FORMAT, FORMAT_GROUP};

/// What one top-level document holds.
pub struct Document(pub Contents);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut contents = Contents::default();
        Reader { contents: &mut contents, siblings: &Siblings::default(), item_type: None, untyped: None }
            .deserialize(deserializer)?;
        Ok(Self(contents))
    }
}

struct Reader<'a> {
    contents: &'a mut Contents,
    siblings: &'a Siblings,
    /// The API version and kind of the items of a typed list, which do not repeat them.
    item_type: Option<(String, String)>,
    /// Where such items wait while their list has yet to name its kind.
    untyped: Option<&'a mut Vec<Value>>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Kubernetes objects, as `kubectl get -o yaml` or `-o json` writes them")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// The default error would quote the text, which may be a whole file.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        Err(E::invalid_type(de::Unexpected::Other("plain text"), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        loop {
            let (item_type, untyped) = (self.item_type.clone(), self.untyped.as_deref_mut());
            let reader = Reader { contents: self.contents, siblings: self.siblings, item_type, untyped };
            if items.next_element_seed(reader)?.is_none() {
                return Ok(());
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut api_version, mut kind) = self.item_type.clone().unzip();
        let (mut early, mut untyped, mut has_items, mut is_finished) = (Vec::new(), Vec::new(), false, false);
        let first_item = self.contents.objects.len();
        // Fields that come before the type is known are kept for later. kubectl writes few or none.
        while !is_finished
            && (api_version.is_none() || kind.as_ref().is_none_or(|kind| kind.ends_with("List")))
        {
            match map.next_key::<String>()?.as_deref() {
                None => is_finished = true,
                Some("apiVersion") => api_version = Some(map.next_value()?),
                Some("kind") => kind = Some(map.next_value()?),
                Some("items") => {
                    let (item_type, untyped) = (item_type(&api_version, &kind), Some(&mut untyped));
                    map.next_value_seed(Reader {
                        contents: self.contents,
                        siblings: self.siblings,
                        item_type,
                        untyped,
                    })?;
                    has_items = true;
                }
                Some(key) => early.push((key.to_owned(), map.next_value::<Value>()?)),
            }
        }
        if has_items {
            // kubectl writes a list's kind after its items.
            if api_version.is_some() && kind.is_none() {
                return Err(de::Error::custom("the list is cut short: it ends before its kind"));
            }
            if let Some((api_version, kind)) = api_version.as_ref().zip(kind.as_ref()) {
                Kind::validate_spelling(api_version, kind).map_err(de::Error::custom)?;
            }
            let reader = Reader { item_type: item_type(&api_version, &kind), untyped: None, ..self };
            return reader
                .finish_list(untyped, &Value::from_iter(early), first_item)
                .map_err(de::Error::custom);
        }
        let (api_version, kind) = match (api_version.zip(kind), self.untyped) {
            (Some(known), _) => known,
            (None, _) if early.is_empty() => return Ok(()),
            (None, Some(untyped)) => {
                untyped.push(Value::from_iter(early));
                return Ok(());
            }
            (None, None) if early.iter().all(|(key, _)| key != "metadata") => {
                self.contents.strangers += 1;
                return Ok(());
            }
            (None, None) => return Err(de::Error::custom("an object lacks its apiVersion or kind")),
        };

        let rest = MapAccessDeserializer::new(Rest {
            early: early.into_iter(),
            value: None,
            map: (!is_finished).then_some(map),
        });
        if kind == COVERAGE_KIND && api_version.starts_with(FORMAT_GROUP) {
            if api_version != FORMAT {
                return Err(de::Error::custom(format!(
                    "the snapshot has format {api_version}; upgrade kubectl-warmpool"
                )));
            }
            self.contents.coverage.push(Coverage::deserialize(rest)?);
        } else if kind == HISTORY_KIND && api_version == FORMAT {
            let history = History::deserialize(rest)?;
            history.check().map_err(de::Error::custom)?;
            self.contents.history = Some(history);
        } else if kind == END_KIND && api_version == FORMAT {
            IgnoredAny::deserialize(rest)?;
            self.contents.ends += 1;
        } else if let Some(kind) = Kind::find(&api_version, &kind) {
            let object = Object::read(kind, rest)?;
            // One that has only a generateName does not exist yet. One that takes or gives room does.
            let exists = matches!(&object, Object::Node(_))
                || matches!(&object, Object::Pod(pod) if pod.is_bound() && !pod.status.phase.is_empty());
            if !object.metadata().name.is_empty() {
                self.contents.objects.push(object.sharing(self.siblings));
            } else if exists {
                return Err(de::Error::custom(format!("a {} has no metadata.name", kind.name())));
            }
        } else {
            Kind::validate_spelling(&api_version, &kind).map_err(de::Error::custom)?;
            IgnoredAny::deserialize(rest)?;
        }
        Ok(())
    }
}

/// The API version and kind of the items of a typed list such as `PodList`.
fn item_type(api_version: &Option<String>, kind: &Option<String>) -> Option<(String, String)> {
    let item_kind = kind.as_ref()?.strip_suffix("List").filter(|kind| !kind.is_empty())?;
    Some((api_version.clone()?, item_kind.into()))
}

impl Reader<'_> {
    fn finish_list(self, untyped: Vec<Value>, fields: &Value, first_item: usize) -> serde_json::Result<()> {
        let listed = self.item_type.as_ref().and_then(|(version, kind)| Kind::find(version, kind));
        self.contents.listed_kinds.extend(listed);
        if fields["metadata"]["continue"].as_str().is_some_and(|token| !token.is_empty()) {
            let kinds = self.contents.objects[first_item..].iter().map(Object::kind).chain(listed);
            self.contents.paged_kinds.extend(kinds.collect::<BTreeSet<_>>());
        }
        self.deserialize(Value::Array(untyped))
    }
}

/// The fields that were kept for later, followed by those still in the input.
struct Rest<A> {
    early: std::vec::IntoIter<(String, Value)>,
    value: Option<Value>,
    map: Option<A>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Rest<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        if let Some((key, value)) = self.early.next() {
            self.value = Some(value);
            return seed.deserialize(StringDeserializer::new(key)).map(Some);
        }
        self.map.as_mut().map_or(Ok(None), |map| map.next_key_seed(seed))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        match (self.value.take(), &mut self.map) {
            (None, Some(map)) => map.next_value_seed(seed),
            (value, _) => seed.deserialize(value.unwrap_or_default()).map_err(de::Error::custom),
        }
    }
}
