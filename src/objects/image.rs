//! Image references, compared as container runtimes name them.

/// A reference with Docker Hub's defaults taken off, so that equal images compare equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Image<'a> {
    repository: &'a str,
    /// The digest if there is one, since the runtime then ignores the tag.
    version: &'a str,
}

impl<'a> Image<'a> {
    pub fn new(reference: &'a str) -> Self {
        let reference = reference.trim_prefix("docker-pullable://");
        let (name, digest) = reference.split_once('@').map_or((reference, None), |(name, d)| (name, Some(d)));
        let (name, tag) =
            name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        let name =
            ["docker.io/", "index.docker.io/"].iter().find_map(|hub| name.strip_prefix(hub)).unwrap_or(name);
        Self { repository: name.trim_prefix("library/"), version: digest.unwrap_or(tag) }
    }

    pub fn shares_repository(self, other: Self) -> bool {
        self.repository == other.repository
    }

    /// The last part of the repository, which mirrors keep.
    pub fn base_name(self) -> &'a str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    /// Whether the two differ at most in their registry and path.
    pub fn is_mirror_of(self, other: Self) -> bool {
        self.base_name() == other.base_name() && self.version == other.version
    }

    pub fn is_pause(self) -> bool {
        let suffix = self.base_name().trim_start_matches("mirrored-").strip_prefix("pause");
        let is_openshifts = matches!(self.base_name(), "ose-pod" | "ose-pod-rhel9" | "origin-pod");
        is_openshifts || matches!(suffix, Some("" | "-amd64" | "-arm64" | "-arm" | "-ppc64le" | "-s390x"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_images_compare_equal() {
        for (left, right, equal) in [
            ("busybox", "docker.io/library/busybox:latest", true),
            ("jupyter/base:1", "index.docker.io/jupyter/base:1", true),
            ("host:5000/app", "host:5000/app:latest", true),
            ("quay.io/a/b:1@sha256:ab", "quay.io/a/b@sha256:ab", true),
            ("quay.io/a/b:1", "quay.io/a/b:2", false),
            ("quay.io/a/b:1", "a/b:1", false),
        ] {
            assert_eq!(Image::new(left) == Image::new(right), equal, "{left} {right}");
        }
    }

    #[test]
    fn pause_images_are_known_by_name() {
        assert!(Image::new("public.ecr.aws/eks-distro/kubernetes/pause:3.9").is_pause());
        assert!(Image::new("gcr.io/google_containers/pause-amd64:3.0").is_pause());
        assert!(Image::new("rancher/mirrored-pause:3.6").is_pause());
        assert!(Image::new("registry.redhat.io/openshift4/ose-pod:v4.14").is_pause());
        assert!(!Image::new("example.com/pause-service:1").is_pause());
        assert!(!Image::new("example.com/pause/api:1").is_pause());
    }
}
