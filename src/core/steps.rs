//! A turn's steps: its tool calls and results, its reasoning, and unposted text beside a call.

use super::{Content, ContentBlock, Role};

/// How much of a recorded turn is a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepPart {
    /// Nobody in the conversation has seen any of it.
    Whole,
    /// Its text was said in the conversation. [`is_step_block`] tells which blocks are steps.
    Blocks,
}

/// What decides how much of a turn is a step.
pub struct TurnShape {
    pub role: Role,
    pub is_posted: bool,
    /// It has calls or results.
    pub has_tools: bool,
}

/// How much of each turn of one commit is a step. `answers_a_command` makes a step of all that was
/// not posted.
pub fn step_parts(turns: &[TurnShape], answers_a_command: bool) -> Vec<StepPart> {
    let commit_has_tools = turns.iter().any(|turn| turn.has_tools);
    let mut parts = Vec::with_capacity(turns.len());
    // Some APIs give a call and the text beside it as two messages.
    for side in turns.chunk_by(|one, next| one.role == next.role) {
        let side_has_tools = side.iter().any(|turn| turn.has_tools);
        parts.extend(side.iter().map(|turn| match turn.role {
            _ if answers_a_command && !turn.is_posted => StepPart::Whole,
            Role::User if turn.has_tools => StepPart::Whole,
            // A bot may pass on what a tool gave, such as a screenshot, as a user's message.
            Role::User if commit_has_tools && !turn.is_posted => StepPart::Whole,
            Role::Assistant if side_has_tools && !turn.is_posted => StepPart::Whole,
            _ => StepPart::Blocks,
        }));
    }
    parts
}

/// Whether a block is a call, a result or reasoning, in any API's terms.
pub fn is_step_block(block: &ContentBlock) -> bool {
    const WORDS: [&str; 5] = ["tool", "call", "mcp", "thinking", "reasoning"];
    let kind = block.kind().unwrap_or_default();
    kind.split(['_', '-']).any(|word| WORDS.contains(&word))
}

/// Only what was said. A text's citations go too, because they quote what a tool found.
pub fn without_steps(content: &[ContentBlock]) -> Content {
    let said = content.iter().filter(|block| !is_step_block(block));
    let plain = |block: &ContentBlock| match block.text() {
        Some(text) if block.outline()["citations"].is_array() => ContentBlock::of_text(&text),
        _ => block.clone(),
    };
    said.map(plain).collect()
}

#[cfg(test)]
mod tests {
    use super::{Role::*, StepPart::*, *};

    #[test]
    fn text_is_a_step_only_beside_a_call_and_unposted() {
        let turns = [
            (Assistant, true, false),
            (Assistant, false, false),
            (Assistant, false, true),
            (User, false, true),
            (Assistant, false, false),
        ];
        let shapes = turns.map(|(role, is_posted, has_tools)| TurnShape {
            role,
            is_posted,
            has_tools,
        });
        assert_eq!(
            step_parts(&shapes, false),
            [Blocks, Whole, Whole, Whole, Blocks]
        );
    }
}
