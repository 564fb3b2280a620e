//! Reads an SDK's typed models so that an odd field costs only itself.
//!
//! An SDK refuses a whole object if one field is missing or has a new shape, and platforms change
//! their objects faster than SDKs follow.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Builds a model from `least`, which has placeholders for the fields that the model requires, and
/// the `used` fields of `given`. A field that the model refuses is left out. `used` names a nested
/// field with dots.
pub fn model<T: DeserializeOwned>(given: &Value, least: Value, used: &[&str]) -> Option<T> {
    let with = |mut object: Value, path: &&str| {
        let found = path.split('.').fold(given, |within, name| &within[name]);
        if !found.is_null() {
            *path
                .split('.')
                .fold(&mut object, |within, name| &mut within[name]) = found.clone();
        }
        object
    };
    let with_if_taken = |object: Value, path| {
        let fuller = with(object.clone(), path);
        if T::deserialize(&fuller).is_ok() {
            fuller
        } else {
            object
        }
    };
    T::deserialize(used.iter().fold(least.clone(), with))
        .or_else(|_| T::deserialize(used.iter().fold(least, with_if_taken)))
        .ok()
}

/// The first of these names that is not blank.
pub fn first_name(names: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    names
        .into_iter()
        .flatten()
        .find(|name| !name.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Member {
        id: u64,
        name: Option<String>,
        boss: Option<Box<Member>>,
    }

    #[test]
    fn an_odd_field_costs_only_itself() {
        let read = |given| model::<Member>(&given, json!({ "id": 0 }), &["id", "name", "boss.id"]);
        let odd = read(json!({ "id": "seven", "name": "Ines", "boss": { "id": 3, "name": [] } }))
            .unwrap();
        assert_eq!((odd.id, odd.name.as_deref()), (0, Some("Ines")));
        assert_eq!(odd.boss.map(|boss| boss.id), Some(3));
        assert_eq!(read(json!("no object")).map(|member| member.id), Some(0));
    }
}
