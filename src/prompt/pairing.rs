//! Every API wants each tool call followed by its result, with nothing of the user's in between.

use std::collections::{HashMap, HashSet};

use super::neutral::{ModelTurn, Part, ToolCall, ToolResult};
use crate::core::Role;

pub const NO_RESULT: &str = "[No result was recorded, so it is not known whether this call ran.]";

/// Gives each call of one commit its result in the right place, and drops results without a call.
/// `late` are the results that later commits hold. Ids are unique by now.
pub fn pair(turns: &mut Vec<ModelTurn>, late: Vec<ToolResult>) {
    if !is_paired(turns) {
        let mut results = take_results(turns);
        results.extend(late.into_iter().map(|result| (result.id.clone(), result)));
        *turns = with_results(std::mem::take(turns), results);
    }
    name_results(turns);
}

fn is_paired(turns: &[ModelTurn]) -> bool {
    let mut open = HashSet::new();
    for side in turns.chunk_by(|one, next| one.role == next.role) {
        if side[0].role == Role::Assistant {
            open.extend(side.iter().flat_map(ModelTurn::calls).map(|call| &call.id));
            continue;
        }
        for part in side.iter().flat_map(|turn| &turn.parts) {
            let is_in_place = match part {
                Part::Result(result) => open.remove(&result.id),
                _ => open.is_empty(),
            };
            if !is_in_place {
                return false;
            }
        }
        if !open.is_empty() {
            return false;
        }
    }
    open.is_empty()
}

fn take_results(turns: &mut [ModelTurn]) -> HashMap<String, ToolResult> {
    let mut results = HashMap::new();
    for turn in turns.iter_mut().filter(|turn| turn.role == Role::User) {
        turn.native = None;
        for part in std::mem::take(&mut turn.parts) {
            match part {
                Part::Result(result) => _ = results.insert(result.id.clone(), result),
                other => turn.parts.push(other),
            }
        }
    }
    results
}

/// The results of each run of the assistant's turns stand right after the last one with a call.
fn with_results(turns: Vec<ModelTurn>, mut results: HashMap<String, ToolResult>) -> Vec<ModelTurn> {
    let mut paired = Vec::with_capacity(turns.len());
    for side in turns.chunk_by(|one, next| one.role == next.role) {
        let last_call = side.iter().rposition(|turn| turn.calls().next().is_some());
        let (calling, rest) = side.split_at(last_call.map_or(0, |last| last + 1));
        let result_of = |call: &ToolCall| results.remove(&call.id).unwrap_or_else(|| unknown(call));
        let calls = calling.iter().flat_map(ModelTurn::calls);
        let answers = ModelTurn::new(Role::User, calls.map(result_of).map(Part::Result).collect());
        paired.extend(
            calling
                .iter()
                .cloned()
                .chain([answers])
                .chain(rest.iter().cloned()),
        );
    }
    paired.retain(|turn| !turn.is_empty());
    paired
}

fn unknown(call: &ToolCall) -> ToolResult {
    ToolResult {
        id: call.id.clone(),
        name: String::new(),
        text: NO_RESULT.into(),
        pictures: Vec::new(),
        is_error: false,
    }
}

fn name_results(turns: &mut [ModelTurn]) {
    let mut names = HashMap::new();
    for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
        match part {
            Part::Call(call) => _ = names.insert(&call.id, &call.name),
            Part::Result(result) => {
                result.name = names
                    .get(&result.id)
                    .map_or_else(String::new, |&name| name.clone());
            }
            _ => {}
        }
    }
}
