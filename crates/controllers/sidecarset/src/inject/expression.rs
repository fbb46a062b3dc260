//! The arithmetic of `resourcesExpr`, such as `max(cpu*25%, 100m)`.

use refit_api::Quantity;

const ONE: i128 = 1_000_000_000;
const THOUSANDTH: i128 = ONE / 1000;
/// This limit on nesting keeps the recursion from overflowing the stack.
const DEEPEST: u32 = 32;

#[derive(Clone, Copy)]
struct Operand {
    billionths: i128,
    /// This is false for a plain number or a percentage.
    is_quantity: bool,
}

struct Parser<'a> {
    rest: &'a str,
    variable: &'a str,
    value: Quantity,
    depth: u32,
}

type Evaluated = Result<Operand, String>;

/// The value of `text`, in which `variable` stands for `value`.
pub(crate) fn evaluate(text: &str, variable: &str, value: Quantity) -> Result<Quantity, String> {
    let mut parser = Parser { rest: text, variable, value, depth: 0 };
    let result = parser.sum()?;
    match parser.rest.trim() {
        "" => Ok(Quantity::from_billionths(result.billionths)),
        _ => Err(parser.expected("an operator")),
    }
}

impl Parser<'_> {
    fn sum(&mut self) -> Evaluated {
        let mut total = self.product()?;
        while let Some(sign) = self.take(&['+', '-']) {
            let add = if sign == '+' { i128::checked_add } else { i128::checked_sub };
            total = combine(total, self.product()?, add)?;
        }
        Ok(total)
    }

    fn product(&mut self) -> Evaluated {
        let mut total = self.factor()?;
        while let Some(sign) = self.take(&['*', '/']) {
            let next = self.factor()?;
            total = match sign {
                '*' if total.is_quantity && next.is_quantity => Err("cannot multiply two quantities".into()),
                '*' => combine(total, next, |a, b| Some(a.checked_mul(b)? / ONE)),
                _ if next.is_quantity => Err("cannot divide by a quantity".into()),
                _ if next.billionths == 0 => Err("cannot divide by zero".into()),
                _ => combine(total, next, |a, b| a.checked_mul(ONE)?.checked_div(b)),
            }?;
            total.billionths -= total.billionths % THOUSANDTH;
        }
        Ok(total)
    }

    fn factor(&mut self) -> Evaluated {
        self.depth += 1;
        let factor = match self.take(&['(', '-']) {
            _ if self.depth > DEEPEST => Err("is nested too deeply".into()),
            Some('(') => self.sum_up_to(')'),
            Some(_) => combine(number(0), self.factor()?, i128::checked_sub),
            None => self.word(),
        };
        self.depth -= 1;
        factor
    }

    fn word(&mut self) -> Evaluated {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '.').unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        if word.is_empty() {
            return Err(self.expected("a value"));
        }
        self.rest = rest;
        if word == self.variable {
            return Ok(Operand { billionths: self.value.billionths(), is_quantity: true });
        }
        if let "max" | "min" = word {
            self.take(&['(']).ok_or_else(|| self.expected("'('"))?;
            let pick = if word == "max" { i128::max } else { i128::min };
            return combine(self.sum_up_to(',')?, self.sum_up_to(')')?, |a, b| Some(pick(a, b)));
        }
        let unknown = |_| format!("{word:?} is not a number, a quantity, max, min or {}", self.variable);
        let billionths = word.parse::<Quantity>().map_err(unknown)?.billionths();
        Ok(match word.ends_with(char::is_alphabetic) {
            true => Operand { billionths, is_quantity: true },
            false if self.take(&['%']).is_some() => number(billionths / 100),
            false => number(billionths),
        })
    }

    fn sum_up_to(&mut self, closing: char) -> Evaluated {
        let sum = self.sum()?;
        self.take(&[closing]).map(|_| sum).ok_or_else(|| self.expected(&format!("{closing:?}")))
    }

    fn take(&mut self, signs: &[char]) -> Option<char> {
        self.rest = self.rest.trim_start();
        let sign = self.rest.chars().next().filter(|sign| signs.contains(sign))?;
        self.rest = &self.rest[sign.len_utf8()..];
        Some(sign)
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} before {:?}", &rest[..rest.floor_char_boundary(20)]),
        }
    }
}

fn number(billionths: i128) -> Operand {
    Operand { billionths, is_quantity: false }
}

fn combine(a: Operand, b: Operand, operation: impl Fn(i128, i128) -> Option<i128>) -> Evaluated {
    let billionths = operation(a.billionths, b.billionths).ok_or("is too large")?;
    Ok(Operand { billionths, is_quantity: a.is_quantity || b.is_quantity })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn over_two_cores(text: &str) -> Result<String, String> {
        evaluate(text, "cpu", "2".parse().unwrap()).map(|amount| amount.to_string())
    }

    #[test]
    fn operators_bind_as_usual_and_products_end_at_thousandths() {
        for (text, value) in [
            ("max(cpu*25%, 100m)", "500m"),
            ("min(cpu * 25%, 100m)", "100m"),
            ("100m + cpu * 0.5 - 1", "100m"),
            ("(cpu + 1) / 2", "1500m"),
            ("cpu / 3", "666m"),
            ("-cpu + 3", "1"),
            ("1Gi * 12.5%", "128Mi"),
        ] {
            assert_eq!(over_two_cores(text).as_deref(), Ok(value), "{text}");
        }
    }

    #[test]
    fn a_fault_is_explained() {
        for (text, cause) in [
            ("cpu * 100m", "two quantities"),
            ("1 / cpu", "by a quantity"),
            ("cpu / (1 - 1)", "by zero"),
            ("memory", "\"memory\" is not"),
            ("max(cpu)", "expected ','"),
            ("cpu cpu", "expected an operator"),
            ("cpu +", "expected a value at the end"),
            ("1E * 1000000000000", "too large"),
            (&"(".repeat(100_000), "too deeply"),
        ] {
            assert!(over_two_cores(text).is_err_and(|error| error.contains(cause)), "{cause}");
        }
    }

    #[test]
    fn no_text_panics() {
        let words = ["cpu", "max", "(", ")", ",", "-", "+", "*", "/", "%", "0", ".", "9E", "1e28", "é", " "];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = || (0..rng.usize(..7)).map(|_| words[rng.usize(..words.len())]).collect::<String>();
        assert!((0..20_000).filter(|_| over_two_cores(&text()).is_ok()).count() > 100);
    }
}
