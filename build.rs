//! The tests against a real node autoscaler are ignored unless a variable names its binary.

fn main() {
    for (variable, setting) in [
        ("WARMPOOL_TEST_KARPENTER", "real_karpenter"),
        ("WARMPOOL_TEST_CLUSTER_AUTOSCALER", "real_cluster_autoscaler"),
    ] {
        println!("cargo::rerun-if-env-changed={variable}");
        println!("cargo::rustc-check-cfg=cfg({setting})");
        if std::env::var_os(variable).is_some() {
            println!("cargo::rustc-cfg={setting}");
        }
    }
}
