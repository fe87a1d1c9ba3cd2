//! Host ports, of which a node has each once.

use crate::objects::PodSpec;

#[derive(Clone, Copy, Debug)]
pub struct HostPort<'a> {
    pub number: i32,
    protocol: &'a str,
    /// `None` is every address.
    address: Option<&'a str>,
}

/// On the host's network, admission makes every port a host port.
pub fn of(spec: &PodSpec) -> impl Iterator<Item = HostPort<'_>> {
    let all = spec.lasting_containers().flat_map(|container| &container.ports).map(|port| HostPort {
        number: if port.host_port == 0 && spec.host_network { port.container_port } else { port.host_port },
        protocol: if port.protocol.is_empty() { "TCP" } else { &port.protocol },
        address: Some(port.host_ip.as_str()).filter(|address| !matches!(*address, "" | "0.0.0.0")),
    });
    all.filter(|port| port.number > 0)
}

/// The first port that both need.
pub fn conflict(own: &PodSpec, other: &PodSpec) -> Option<i32> {
    let is_taken = |own: &HostPort| {
        of(other).any(|other| {
            (own.number, own.protocol) == (other.number, other.protocol)
                && own.address.zip(other.address).is_none_or(|(own, other)| own == other)
        })
    };
    of(own).find(is_taken).map(|port| port.number)
}
