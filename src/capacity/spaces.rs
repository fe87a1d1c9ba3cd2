//! The cluster's Workspaces in groups of like ones, so that each pool judges a few groups and not thousands.

use std::cell::OnceCell;
use std::collections::HashMap;

use prost::Message;

use super::references::settings_of;
use crate::objects::{PodSpec, Workspace};
use crate::scheduling::volumes::{Reach, Volumes};
use crate::snapshot::{Known, Snapshot};

/// Workspaces whose pods differ only in their volumes.
pub struct Alike<'a> {
    pub members: Vec<&'a Workspace>,
    pub spec: PodSpec,
    /// `None` if it is left to a template that is not there.
    pub image: Option<String>,
    places: OnceCell<Vec<Placed<'a>>>,
}

/// Those of a group whose volumes reach the same nodes.
pub struct Placed<'a> {
    pub members: Vec<&'a Workspace>,
    /// Those of the first.
    pub reaches: Vec<Reach>,
}

pub fn group(snapshot: &Snapshot) -> Known<Vec<Alike<'_>>> {
    let (mut groups, mut index) = (Vec::new(), HashMap::new());
    for workspace in snapshot.all::<Workspace>()? {
        let settings = match settings_of(snapshot, workspace) {
            Err(gap) if gap.is_left_out() => workspace.spec.clone(),
            settings => settings?,
        };
        let has_image = !settings.image.is_empty() || settings.template_ref.name.is_empty();
        let spec = PodSpec { volumes: Vec::new(), ..settings.pod_spec() };
        let at = *index.entry((spec.encode_to_vec(), has_image)).or_insert_with(|| {
            let image = has_image.then_some(settings.image);
            groups.push(Alike { members: Vec::new(), spec, image, places: OnceCell::new() });
            groups.len() - 1
        });
        groups[at].members.push(workspace);
    }
    Ok(groups)
}

impl<'a> Alike<'a> {
    pub fn by_place(&self, volumes: &Volumes) -> Known<&[Placed<'a>]> {
        if let Some(places) = self.places.get() {
            return Ok(places);
        }
        let (mut places, mut index) = (Vec::new(), HashMap::new());
        for workspace in &self.members {
            let reaches = volumes.reach_of(&workspace.metadata.namespace, workspace.claims())?;
            let key = Vec::from_iter(reaches.iter().map(|it| it.required.encode_to_vec()));
            let at = *index.entry(key).or_insert_with(|| {
                places.push(Placed { members: Vec::new(), reaches });
                places.len() - 1
            });
            places[at].members.push(*workspace);
        }
        Ok(self.places.get_or_init(|| places))
    }
}
