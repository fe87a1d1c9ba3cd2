//! Declares structs that hold only the fields we read, under Kubernetes' own JSON names.

use serde::{Deserialize, Deserializer};

/// A slim struct read from JSON or YAML. Absent and `null` fields are empty, as they are in Go.
macro_rules! slim {
    ($(
        $(#[$attr:meta])*
        struct $name:ident { $($(#[$field_attr:meta])* $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$attr])*
        #[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default, expecting = "a mapping")]
        pub struct $name {$(
            $(#[$field_attr])*
            #[serde(
                deserialize_with = "crate::objects::slim::null_as_empty",
                skip_serializing_if = "crate::objects::slim::is_empty"
            )]
            pub $field: $type,
        )*}
    )*};
}

/// Slim structs of kinds that are only read as JSON.
macro_rules! json_structs {
    ($($(#[$attr:meta])* struct $name:ident $fields:tt)*) => {
        crate::objects::slim::slim! { $($(#[$attr])* #[derive(Debug, Default)] struct $name $fields)* }
    };
}

/// Slim structs that are also read as protobuf. The tags are those of `k8s.io/api`.
macro_rules! protobuf_structs {
    ($($(#[$attr:meta])* struct $name:ident $fields:tt)*) => {
        crate::objects::slim::slim! { $($(#[$attr])* #[derive(prost::Message)] struct $name $fields)* }
    };
}

pub(crate) use {json_structs, protobuf_structs, slim};

pub fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
