//! Puts names into a check's query, so that they can only ever be strings there.

use std::collections::BTreeSet;

/// With a bound on the variables, the length of a filled query has a bound too.
const MAX_VARIABLES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum QueryVariable {
    Namespace,
    Workload,
    NewPods,
    OldPods,
}

/// A PromQL query, split at its variables.
pub struct QueryTemplate<'a> {
    /// Each variable, with the text before it.
    parts: Vec<(&'a str, QueryVariable)>,
    end: &'a str,
}

/// The values of the variables.
pub(super) struct QueryNames<'a> {
    pub(super) namespaces: BTreeSet<&'a str>,
    pub(super) workload: &'a str,
    pub(super) new_pods: BTreeSet<&'a str>,
    pub(super) old_pods: BTreeSet<&'a str>,
}

impl<'a> QueryTemplate<'a> {
    /// Refuses a variable between quotes, where the quotes of its value would end the string.
    pub fn parse(query: &'a str) -> Result<Self, String> {
        let (mut parts, mut taken) = (Vec::new(), 0);
        // This is the character that ends the present string or comment.
        let (mut closer, mut letters) = (None, query.char_indices());
        while let Some((at, letter)) = letters.next() {
            match (closer, letter) {
                (None, '"' | '\'' | '`') => closer = Some(letter),
                (None, '#') => closer = Some('\n'),
                (Some('"' | '\''), '\\') => _ = letters.next(),
                (Some(expected), _) if letter == expected => closer = None,
                (None | Some('"' | '\'' | '`'), '$') => {
                    let is_part_of_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
                    let name =
                        query[at + 1..].split(|letter| !is_part_of_name(letter)).next().unwrap_or_default();
                    match (QueryVariable::named(name), closer) {
                        (Some(variable), None) => {
                            parts.push((&query[taken..at], variable));
                            taken = at + 1 + name.len();
                        }
                        (Some(_), Some(_)) => {
                            return Err(format!(
                                "${name} brings its own quotes, so it must not stand between quotes"
                            ));
                        }
                        (None, None) => {
                            return Err(
                                "the only variables are $namespace, $workload, $newPods and $oldPods".into(),
                            );
                        }
                        // Regular expressions and `label_replace` use the sign too.
                        (None, Some(_)) => {}
                    }
                }
                _ => {}
            }
        }
        match parts.len() {
            0..=MAX_VARIABLES => Ok(QueryTemplate { parts, end: &query[taken..] }),
            _ => Err(format!("may have at most {MAX_VARIABLES} variables")),
        }
    }

    pub(super) fn names_old_pods(&self) -> bool {
        self.parts.iter().any(|(_, variable)| *variable == QueryVariable::OldPods)
    }

    pub(super) fn fill(&self, names: &QueryNames<'_>) -> String {
        let filled = self.parts.iter().map(|(before, variable)| {
            let value = match variable {
                QueryVariable::Namespace => pattern(&names.namespaces),
                QueryVariable::Workload => names.workload.to_owned(),
                QueryVariable::NewPods => pattern(&names.new_pods),
                QueryVariable::OldPods => pattern(&names.old_pods),
            };
            // PromQL has Go's escapes, which include all that serde_json writes.
            format!("{before}{}", serde_json::Value::String(value))
        });
        filled.collect::<String>() + self.end
    }
}

impl QueryVariable {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "namespace" => QueryVariable::Namespace,
            "workload" => QueryVariable::Workload,
            "newPods" => QueryVariable::NewPods,
            "oldPods" => QueryVariable::OldPods,
            _ => return None,
        })
    }
}

/// Returns an RE2 pattern for exactly these names. The pattern for one namespace is its plain name.
fn pattern(names: &BTreeSet<&str>) -> String {
    let escaped = |name: &&str| {
        let with_escape =
            |letter| r"\.+*?()|[]{}^$".contains(letter).then_some('\\').into_iter().chain([letter]);
        name.chars().flat_map(with_escape).collect::<String>()
    };
    names.iter().map(escaped).collect::<Vec<_>>().join("|")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(query: &str, name: &str) -> Result<String, String> {
        let names = QueryNames {
            namespaces: ["my-shop"].into(),
            workload: name,
            new_pods: [name, "z"].into(),
            old_pods: ["old"].into(),
        };
        QueryTemplate::parse(query).map(|template| template.fill(&names))
    }

    #[test]
    fn a_name_stays_one_string_whatever_is_in_it() {
        let query = "up{namespace=$namespace,job=$workload,pod=~$newPods}";
        assert_eq!(filled(query, "a.b").unwrap(), r#"up{namespace="my-shop",job="a.b",pod=~"a\\.b|z"}"#);
        assert_eq!(
            filled("$workload $newPods", "\"}\n$oldPods").unwrap(),
            r#""\"}\n$oldPods" "\"\\}\n\\$oldPods|z""#
        );
    }

    #[test]
    fn other_dollar_signs_in_strings_and_comments_are_kept() {
        for query in [
            r#"label_replace(up, "é", "$1", "b", "(.*)\"$")"#,
            "up # don't use $newPods\n",
            r"f(`\`, '$namespaces')",
        ] {
            assert_eq!(filled(&format!("{query} $oldPods"), "a").unwrap(), format!("{query} \"old\""));
        }
    }

    #[test]
    fn a_query_that_could_not_work_is_refused() {
        for (query, cause) in [
            (r#"up{pod=~"$newPods"}"#, "$newPods brings its own quotes"),
            (r#"up{job='\'$workload-canary'}"#, "$workload brings its own quotes"),
            ("up{pod=~$newpods}", "the only variables"),
            ("up$", "the only variables"),
            (&"$newPods ".repeat(33), "at most 32"),
        ] {
            assert!(filled(query, "a").unwrap_err().contains(cause), "{query}");
        }
    }
}
