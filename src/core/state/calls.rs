//! The session's tool calls, each with an id of its own and with its result.
//!
//! Some providers give every first call the id `call_0`, and no API takes an id twice. A repeat is
//! renamed here, in the order of the transcript, so every turn renames it the same way.

use foldhash::HashMap;

use super::{Asker, MessageIndex};
use crate::core::tools::{self, ToolBlock, ToolSide};

/// A block of a recorded turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockRef {
    pub turn: MessageIndex,
    pub position: usize,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Unique in the session.
    pub id: String,
    pub block: BlockRef,
    pub result: Option<BlockRef>,
    asker: Asker,
}

/// The turn that records calls and results.
#[derive(Default)]
pub(super) struct Recorder {
    pub asker: Asker,
    /// The calls that its asker has clicked on.
    pub clicked: Vec<BlockRef>,
}

#[derive(Default)]
pub struct Calls {
    calls: Vec<Call>,
    /// Each call's number, by its own block and by its result's.
    by_block: HashMap<BlockRef, usize>,
    /// By each id in its portable form, how many calls were given it.
    uses: HashMap<String, u32>,
    open: OpenCalls,
}

impl Call {
    /// The trigger of its turn.
    pub fn trigger(&self) -> Option<MessageIndex> {
        self.asker.trigger
    }
}

impl Calls {
    /// The call that a block makes or answers. A result that came with no open call has none.
    pub fn of_block(&self, block: BlockRef) -> Option<&Call> {
        self.by_block.get(&block).map(|&number| &self.calls[number])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter()
    }

    pub(super) fn numbered(&self, number: usize) -> &Call {
        &self.calls[number]
    }

    /// The numbers of these turns' calls that have no result, in their order.
    pub(super) fn open_in(&self, turns: &[MessageIndex]) -> Vec<usize> {
        let turns: foldhash::HashSet<_> = turns.iter().collect();
        let mut open: Vec<usize> = self.open.ids.keys().copied().collect();
        open.retain(|&number| turns.contains(&self.calls[number].block.turn));
        open.sort_unstable();
        open
    }

    /// Takes in the calls and results of a recorded turn.
    pub(super) fn add(&mut self, turn: MessageIndex, blocks: &[ToolBlock], by: &Recorder) {
        let mut made = Vec::new();
        for ToolBlock { position, side, id } in blocks {
            let position = *position;
            let block = BlockRef { turn, position };
            match side {
                ToolSide::Call => made.push((id, self.add_call(id, block, by.asker))),
                ToolSide::Result => self.add_result(id, block, by),
            }
        }
        // Results come in the order of their calls, so within a turn the first call is on top.
        for (given_id, number) in made.into_iter().rev() {
            self.open.add([given_id, &self.calls[number].id], number);
        }
    }

    fn add_call(&mut self, given_id: &str, block: BlockRef, asker: Asker) -> usize {
        let number = self.calls.len();
        let id = self.unique_id(given_id);
        self.by_block.insert(block, number);
        self.calls.push(Call {
            id,
            block,
            result: None,
            asker,
        });
        number
    }

    /// Two askers' open calls may have been given one id, and neither may get the other's result.
    fn add_result(&mut self, id: &str, block: BlockRef, by: &Recorder) {
        let nearness = |number: usize| {
            let call: &Call = &self.calls[number];
            let is_own = by.asker.trigger.is_some() && call.asker.trigger == by.asker.trigger;
            (
                is_own,
                by.clicked.contains(&call.block),
                call.asker.author == by.asker.author,
            )
        };
        let Some(number) = self.open.close(id, nearness) else {
            return;
        };
        self.calls[number].result = Some(block);
        self.by_block.insert(block, number);
    }

    fn unique_id(&mut self, given_id: &str) -> String {
        let portable = tools::portable(given_id);
        loop {
            let uses = self.uses.entry(portable.clone()).or_default();
            *uses += 1;
            if *uses == 1 {
                return given_id.to_owned();
            }
            let renamed = tools::numbered(given_id, *uses);
            if !self.uses.contains_key(&renamed) {
                self.uses.insert(renamed.clone(), 1);
                return renamed;
            }
        }
    }

    /// The first result among these turns that would answer no call, with the number of its turn.
    pub fn first_stray<'a>(&self, turns: &'a [Vec<ToolBlock>]) -> Option<(usize, &'a str)> {
        let mut earlier = self.open.clone();
        let mut own: HashMap<&str, usize> = HashMap::default();
        for (turn, blocks) in turns.iter().enumerate() {
            for ToolBlock { side, id, .. } in blocks {
                let open = own.entry(id).or_default();
                match side {
                    ToolSide::Call => *open += 1,
                    ToolSide::Result if *open > 0 => *open -= 1,
                    ToolSide::Result if earlier.close(id, |_| ()).is_some() => {}
                    ToolSide::Result => return Some((turn, id)),
                }
            }
        }
        None
    }
}

/// The calls that have no result yet. A call is known by the id that it was given and by its own.
#[derive(Clone, Default)]
struct OpenCalls {
    /// The calls' numbers, newest last, by each id in its portable form.
    by_id: HashMap<String, Vec<usize>>,
    ids: HashMap<usize, [String; 2]>,
}

impl OpenCalls {
    fn add(&mut self, ids: [&str; 2], number: usize) {
        let ids = ids.map(tools::portable);
        for id in &ids {
            self.by_id.entry(id.clone()).or_default().push(number);
        }
        self.ids.insert(number, ids);
    }

    /// Takes out the newest of the nearest open calls with this id.
    fn close<N: Ord>(&mut self, id: &str, nearness: impl Fn(usize) -> N) -> Option<usize> {
        // A bot may leave any number of calls with one id open, and a result must not cost a pass over all.
        const MOST_COMPARED: usize = 256;
        let open = self.by_id.get(&tools::portable(id))?;
        let newest = &open[open.len().saturating_sub(MOST_COMPARED)..];
        let number = *newest.iter().max_by_key(|&&number| nearness(number))?;
        for id in self.ids.remove(&number)? {
            let numbers = self.by_id.get_mut(&id)?;
            numbers.remove(numbers.iter().rposition(|&open| open == number)?);
            if numbers.is_empty() {
                self.by_id.remove(&id);
            }
        }
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A call is `>id`, and a result `<id`.
    fn blocks(turn: &str) -> Vec<ToolBlock> {
        let block = |(position, word): (usize, &str)| ToolBlock {
            position,
            side: if word.starts_with('>') {
                ToolSide::Call
            } else {
                ToolSide::Result
            },
            id: word[1..].to_owned(),
        };
        turn.split(' ').enumerate().map(block).collect()
    }

    fn calls(turns: &[&str]) -> Calls {
        let mut calls = Calls::default();
        for (number, turn) in turns.iter().enumerate() {
            calls.add(
                MessageIndex(number as u32),
                &blocks(turn),
                &Recorder::default(),
            );
        }
        calls
    }

    /// Each call's id, with the turn and position of its result.
    fn answered(turns: &[&str]) -> Vec<String> {
        let describe = |call: &Call| match call.result {
            Some(result) => format!("{} {}.{}", call.id, result.turn.0, result.position),
            None => format!("{} open", call.id),
        };
        calls(turns).iter().map(describe).collect()
    }

    #[test]
    fn a_repeated_id_is_renamed_to_one_that_no_call_has() {
        assert_eq!(
            answered(&[">a >a_2 >a >a.2"]),
            ["a open", "a_2 open", "a_3 open", "a_2_2 open"]
        );
    }

    #[test]
    fn a_result_belongs_to_the_newest_open_call_with_either_id() {
        assert_eq!(
            answered(&[">a", ">a", ">a", "<a_2", "<a"]),
            ["a open", "a_2 3.0", "a_3 4.0"]
        );
    }

    #[test]
    fn parallel_calls_with_one_id_get_their_results_in_order() {
        assert_eq!(answered(&[">a >a", "<a <a"]), ["a 1.0", "a_2 1.1"]);
    }

    #[test]
    fn a_result_is_stray_if_no_call_is_left_for_it() {
        let turns = [blocks(">b"), blocks("<b <a"), blocks("<a")];
        assert_eq!(calls(&[">a"]).first_stray(&turns), Some((2, "a")));
        assert_eq!(calls(&[">a", ">a"]).first_stray(&turns), None);
    }
}
