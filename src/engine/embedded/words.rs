//! Expands quotes, backslashes and variables in a Dockerfile. The rules differ from a shell's.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;

use super::unsupported::unsupported;

/// The values of `ARG` and `ENV` variables, by name.
pub type Variables = IndexMap<String, String>;

/// Splits `text` at spaces outside quotes. A variable's value is never split.
pub fn words(text: &str, variables: &Variables) -> Result<Vec<String>> {
    let (mut text, mut words) = (text.chars().peekable(), Vec::new());
    while text.peek().is_some() {
        if text.next_if(|next| next.is_whitespace()).is_none() {
            words.push(read(&mut text, variables, char::is_whitespace)?);
        }
    }
    Ok(words)
}

/// All of `text` as one word.
pub fn word(text: &str, variables: &Variables) -> Result<String> {
    read(&mut text.chars().peekable(), variables, |_| false)
}

fn read(
    text: &mut Peekable<Chars>,
    variables: &Variables,
    ends: fn(char) -> bool,
) -> Result<String> {
    let (mut word, mut quote) = (String::new(), None);
    while let Some(next) = text.next_if(|next| quote.is_some() || !ends(*next)) {
        match (next, quote) {
            ('"' | '\'', None) => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            (_, Some('\'')) => word.push(next),
            ('\\', None) => word.extend(text.next()),
            ('\\', _) => word.push(
                text.next_if(|next| matches!(next, '"' | '$' | '\\'))
                    .unwrap_or('\\'),
            ),
            ('$', _) => word += &variable(text, variables)?,
            _ => word.push(next),
        }
    }
    if let Some(quote) = quote {
        bail!("a {quote} is not closed");
    }
    Ok(word)
}

/// What follows a dollar sign.
fn variable(text: &mut Peekable<Chars>, variables: &Variables) -> Result<String> {
    let braced = text.next_if_eq(&'{').is_some();
    let name: String =
        std::iter::from_fn(|| text.next_if(|c| c.is_alphanumeric() || *c == '_')).collect();
    let value = variables.get(&name).cloned();
    if !braced {
        return Ok(if name.is_empty() {
            "$".to_owned()
        } else {
            value.unwrap_or_default()
        });
    }
    let empty_is_unset = text.next_if_eq(&':').is_some();
    let value = value.filter(|value| !(empty_is_unset && value.is_empty()));
    let operator = text.next_if(|next| *next != '}');
    let other = read(text, variables, |next| next == '}')?;
    text.next().context("a ${ is not closed")?;
    Ok(match operator {
        None => value.unwrap_or_default(),
        Some('-') => value.unwrap_or(other),
        Some('+') => value.map(|_| other).unwrap_or_default(),
        Some(operator) => {
            return Err(unsupported(&format!("${{{name}{operator}...}}")));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case(r#"a=1  b="two words" c=x\ y"#, &["a=1", "b=two words", "c=x y"])]
    #[case(r#"$A/b ${A}c '$A' "\$A" $ $NONE"#, &["x y/b", "x yc", "$A", "$A", "$", ""])]
    #[case("${NONE:-$A} ${A:+set} ${EMPTY-own}. ${EMPTY:-own}", &["x y", "set", ".", "own"])]
    fn words_are_read_as_docker_reads_them(#[case] text: &str, #[case] want: &[&str]) {
        let variables = [("A", "x y"), ("EMPTY", "")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        assert_eq!(words(text, &variables).unwrap(), want);
    }
}
