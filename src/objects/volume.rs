//! The volumes of pods that reach storage. Those that only hold settings are not kept.

use super::slim::protobuf_structs;

protobuf_structs! {
    /// A field of which only the presence matters.
    struct Present {}

    struct Volume {
        #[prost(string, tag = "1")] name: String,
        #[serde(flatten)]
        #[prost(message, required, tag = "2")] source: VolumeSource,
    }

    struct VolumeSource {
        #[prost(message, optional, tag = "1")] host_path: Option<Present>,
        #[prost(message, optional, tag = "2")] empty_dir: Option<EmptyDir>,
        #[prost(message, optional, tag = "10")] persistent_volume_claim: Option<ClaimSource>,
        #[prost(message, optional, tag = "28")] csi: Option<Present>,
        #[prost(message, optional, tag = "29")] ephemeral: Option<Present>,

        // The drivers that came before CSI.
        #[prost(message, optional, tag = "3")] gce_persistent_disk: Option<Present>,
        #[prost(message, optional, tag = "4")] aws_elastic_block_store: Option<Present>,
        #[prost(message, optional, tag = "7")] nfs: Option<Present>,
        #[prost(message, optional, tag = "8")] iscsi: Option<Present>,
        #[prost(message, optional, tag = "9")] glusterfs: Option<Present>,
        #[prost(message, optional, tag = "11")] rbd: Option<Present>,
        #[prost(message, optional, tag = "12")] flex_volume: Option<Present>,
        #[prost(message, optional, tag = "13")] cinder: Option<Present>,
        #[prost(message, optional, tag = "14")] cephfs: Option<Present>,
        #[prost(message, optional, tag = "17")] fc: Option<Present>,
        #[prost(message, optional, tag = "18")] azure_file: Option<Present>,
        #[prost(message, optional, tag = "20")] vsphere_volume: Option<Present>,
        #[prost(message, optional, tag = "22")] azure_disk: Option<Present>,
        #[prost(message, optional, tag = "24")] portworx_volume: Option<Present>,
    }

    struct EmptyDir {
        #[prost(string, tag = "1")] medium: String,
    }

    struct ClaimSource {
        #[prost(string, tag = "1")] claim_name: String,
    }
}

impl Volume {
    pub fn of_claim(name: &str) -> Self {
        let source = VolumeSource {
            persistent_volume_claim: Some(ClaimSource { claim_name: name.into() }),
            ..VolumeSource::default()
        };
        Self { name: name.into(), source }
    }
}

impl VolumeSource {
    pub fn is_claim(&self) -> bool {
        self.persistent_volume_claim.is_some() || self.ephemeral.is_some()
    }

    /// Whether it is on the node's own disk.
    pub fn is_local(&self) -> bool {
        self.host_path.is_some() || self.empty_dir.as_ref().is_some_and(|it| it.medium != "Memory")
    }

    /// What storage it reaches, in words.
    pub fn storage(&self) -> Option<&'static str> {
        let kinds = [
            (self.persistent_volume_claim.is_some(), "a claim"),
            (self.ephemeral.is_some(), "a claim template"),
            (self.csi.is_some(), "a CSI volume"),
            (self.host_path.is_some(), "a hostPath volume"),
            (*self != Self::default() && self.empty_dir.is_none(), "a storage volume"),
        ];
        kinds.into_iter().find_map(|(is_it, name)| is_it.then_some(name))
    }
}
