//! What a container's command line does, as far as its words tell.

use super::pod_spec::Container;

/// From the least to the most that a command may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Errand {
    /// The image's entrypoint decides.
    Unstated,
    /// Ends at once and leaves nothing, in any image that has a shell.
    NoOp,
    /// The same, with a program that only some images have, such as `python --version`.
    ImageNoOp,
    Sleep,
    /// Anything that is not known to be one of the others.
    Work,
}

impl Errand {
    pub fn of(container: &Container) -> Self {
        of_words(&container.command.iter().chain(&container.args).map(String::as_str).collect::<Vec<_>>())
    }

    /// A command with this errand that gives nothing else away.
    pub fn stand_in(self) -> Vec<String> {
        match self {
            Self::Unstated => Vec::new(),
            Self::Sleep => vec!["sleep".into()],
            _ => vec!["(withheld)".into()],
        }
    }
}

fn of_words(words: &[&str]) -> Errand {
    const WRAPPERS: [&str; 11] =
        ["exec", "env", "busybox", "tini", "dumb-init", "--", "while", "until", "do", "{", "!"];
    fn program(word: &str) -> &str {
        word.rsplit('/').next().unwrap_or_default()
    }
    let start = words.iter().take_while(|word| WRAPPERS.contains(&program(word))).count();
    let [first, rest @ ..] = &words[start..] else { return Errand::Unstated };
    match (program(first), rest) {
        ("true" | ":" | "echo" | "printf" | "set" | "wait" | "done" | "}" | "uname" | "date", _) => {
            Errand::NoOp
        }
        // One that can fail is a check, and keeps its pod from starting.
        ("exit", [] | ["0"]) | ("ls", [] | ["/"]) | ("[", [_, "]"]) => Errand::NoOp,
        ("hostname" | "pwd" | "id" | "whoami", []) => Errand::NoOp,
        ("sleep" | "pause" | "pause.exe", _) | ("tail", ["-f" | "-F", "/dev/null"]) => Errand::Sleep,
        ("trap", [script, ..]) => of_script(script),
        ("sh" | "bash" | "ash" | "dash", _) => {
            let options =
                rest.iter().take_while(|word| word.starts_with('-') || **word == "pipefail").count();
            let runs_script = rest[..options].iter().any(|it| !it.starts_with("--") && it.contains('c'));
            rest.get(options).filter(|_| runs_script).map_or(Errand::Work, |script| of_script(script))
        }
        (_, ["--version" | "--help" | "version"]) => Errand::ImageNoOp,
        ("python" | "python3", ["-c", code]) if is_idle_python(code) => Errand::ImageNoOp,
        _ => Errand::Work,
    }
}

fn is_idle_python(code: &str) -> bool {
    let printed = code.strip_circumfix("print(", ')');
    code == "pass" || printed.is_some_and(|text| !text.contains(['(', ';']))
}

/// The script without its arithmetic and its idle `$(...)`, or `None` if one of those does more.
fn without_substitutions(script: &str) -> Option<String> {
    let Some((before, rest)) = script.rsplit_once("$(") else { return Some(script.into()) };
    let after = match rest.strip_prefix('(') {
        Some(arithmetic) => arithmetic.split_once("))")?.1,
        None => rest.split_once(')').filter(|(inner, _)| of_script(inner) == Errand::NoOp)?.1,
    };
    without_substitutions(&format!("{before}{after}"))
}

fn of_script(script: &str) -> Errand {
    const HARMLESS: [&str; 4] = ["2>&1", ">&2", ">/dev/null", "> /dev/null"];
    const LONGEST: usize = 2000;
    let is_plain = script.len() <= LONGEST && !script.contains('`') && !script.contains(":?");
    let Some(script) = is_plain.then(|| without_substitutions(script)).flatten() else { return Errand::Work };
    let script = HARMLESS.iter().fold(script, |script, part| script.replace(part, ""));
    let (mut quote, mut is_escaped, mut redirects) = (None, false, false);
    let ends_statement = |character: char| {
        match (std::mem::take(&mut is_escaped), quote, character) {
            (true, ..) => {}
            (_, Some(open), _) if open == character => quote = None,
            (_, None | Some('"'), '\\') => is_escaped = true,
            (_, None, '\'' | '"') => quote = Some(character),
            (_, None, '<' | '>') => redirects = true,
            (_, None, ';' | '&' | '|' | '\n') => return true,
            _ => {}
        }
        false
    };
    let of_statement = |statement| {
        shlex::split(statement)
            .map_or(Errand::Work, |words| of_words(&words.iter().map(String::as_str).collect::<Vec<_>>()))
    };
    let most = script.split(ends_statement).map(of_statement).fold(Errand::NoOp, Errand::max);
    if redirects { Errand::Work } else { most }
}

#[cfg(test)]
mod tests {
    use super::Errand::*;
    use super::*;

    #[test]
    fn only_known_idle_commands_count_as_idle() {
        for (words, errand) in [
            (&[][..], Unstated),
            (&["/bin/true"], NoOp),
            (&["/bin/sh", "-c", "exit 0"], NoOp),
            (&["sh", "-c", "echo 'Warm; on node > '$(hostname)"], NoOp),
            (&["bash", "-e", "-c", "set -x\n# a note\necho a >/dev/null && true"], NoOp),
            (&["python", "--version"], ImageNoOp),
            (&["sleep", "infinity"], Sleep),
            (&["/pause"], Sleep),
            (&["tini", "--", "tail", "-f", "/dev/null"], Sleep),
            (&["sh", "-ec", "trap 'exit 0' TERM; while :; do sleep 60 & wait $!; done"], Sleep),
            (&["sh", "-c", "echo token > /shared/token"], Work),
            (&["sh", "-c", "echo \"$(curl example)\""], Work),
            (&["sh", "-c", "echo it\\'s; backup; echo it\\'s"], Work),
            (&["sh", "-c", "while true; do backup; sleep 60; done"], Work),
            (&["sh", "-c", "until nslookup db; do sleep 1; done"], Work),
            (&["sh", "-c", "trap flush TERM; sleep 9"], Work),
            (&["sh", "-c", "sleep $((60*60*24))"], Sleep),
            (&["bash", "-euo", "pipefail", "-c", "sleep infinity"], Sleep),
            (&["sh", "-c", "while [ 1 ]; do echo $(date -u) alive; sleep 60; done"], Sleep),
            (&["python", "-c", "print('ok')"], ImageNoOp),
            (&["python", "-c", "print(train())"], Work),
            (&["sh", "-c", "[ -e /dev/nvidia0 ] || exit 1"], Work),
            (&["sh", "-c", "until [ -e /gate ]; do sleep 2; done"], Work),
            (&["sh", "-c", ": ${TOKEN:?missing}"], Work),
            (&["ls", "/etc/licence"], Work),
            (&["sh", "sleep"], Work),
            (&["tail", "-f", "/var/log/app"], Work),
            (&["-H", "Bearer x"], Work),
        ] {
            assert_eq!(of_words(words), errand, "{words:?}");
        }
    }
}
