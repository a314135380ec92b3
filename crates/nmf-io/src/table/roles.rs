//! Assigns each column its role. The data are one block of numeric columns, and the columns that
//! precede it annotate the rows.

use super::cell::Cell;
use super::evidence::{Class, Position, Series};
use super::layout::{Layout, Role};
use super::names::is_identifier_name;
use crate::error::{ErrorKind, Result};
use crate::note::ItemList;
use crate::options::{Hint, ReadOptions};

/// The leading rows that are examined have about this many cells, and are at least this many.
const SAMPLE_CELL_COUNT: usize = 1 << 16;
const MIN_SAMPLE_ROW_COUNT: usize = 64;
/// The neighboring columns that a column is compared with.
const MAX_PEER_COUNT: usize = 24;

impl<'a> Layout<'a> {
    pub(super) fn assign_roles(&mut self, options: &ReadOptions) -> Result<(), ErrorKind> {
        for name in &options.drop_columns {
            let column = self.find_column(name, Hint::DropColumns)?;
            self.roles[column] = Role::Dropped;
        }
        if let Some(name) = &options.first_data_column {
            let first = self.find_column(name, Hint::FirstDataColumn)?;
            let annotations = self.roles[..first].iter_mut().filter(|role| **role == Role::Numbers);
            annotations.for_each(|role| *role = Role::Identifiers);
        } else if options.row_labels != Some(false) {
            self.mark_identifiers()?;
        }
        let labels =
            self.roles.iter_mut().find(|role| matches!(role, Role::Text | Role::Identifiers));
        if let Some(role) = labels.filter(|_| options.row_labels != Some(false)) {
            *role = Role::Labels;
        }
        Ok(())
    }

    /// Marks the numeric columns at either end that are not data. Doubt about one is an error.
    fn mark_identifiers(&mut self) -> Result<(), ErrorKind> {
        let row_count = (SAMPLE_CELL_COUNT / self.roles.len()).max(MIN_SAMPLE_ROW_COUNT);
        let split_row = |line| self.dialect.split_cells(line).collect::<Vec<_>>();
        let rows: Vec<_> = self.rows.iter().copied().take(row_count).map(split_row).collect();
        let numeric = self.list_columns(Role::Numbers);
        let get_cell =
            |cells: &Vec<Cell<'a>>, column: usize| cells.get(column).copied().unwrap_or_default();
        let to_series = |&column: &usize| {
            let cells = rows.iter().map(|cells| get_cell(cells, column)).collect();
            Series::new(self.get_name(column).unwrap_or_default(), cells)
        };
        let series: Vec<_> = numeric.iter().map(to_series).collect();
        let has_name = |column, test: fn(&str) -> bool| {
            self.get_name(column).is_some_and(|name| test(name.text))
        };
        let last_text = self.roles[..numeric.last().map_or(0, |&last| last)]
            .iter()
            .rposition(|&role| role == Role::Text);

        let classify_leading = |index: usize| {
            let column = numeric[index];
            let position = if column == 0 { Position::FirstColumn } else { Position::LaterColumn };
            let class = series[index].classify(
                &series[index + 1..series.len().min(index + 1 + MAX_PEER_COUNT)],
                position,
            );
            let is_unnamed =
                (column.saturating_sub(1)..=column).all(|column| has_name(column, str::is_empty));
            let is_grid = index < 2 && series.len() > 2 && series[0].forms_grid(&series[1]);
            let is_labels = class == Class::Labels || is_unnamed || is_grid;
            match Some(column) < last_text {
                true if is_labels && (column == 0 || has_name(column, is_identifier_name)) => {
                    Class::Labels
                }
                true => Class::Doubtful("it has numbers, among columns of text"),
                false if is_labels => Class::Labels,
                false => class,
            }
        };
        let leading = (0..series.len().saturating_sub(1)).map(classify_leading);
        let leading: Vec<_> = leading.take_while(|&class| class != Class::Data).collect();
        let classify_trailing = |index: usize| {
            let peers = &series[leading.len().max(index.saturating_sub(MAX_PEER_COUNT))..index];
            match series[index].classify(peers, Position::LaterColumn) {
                Class::Labels if !has_name(numeric[index], is_identifier_name) => {
                    Class::Doubtful("it is unlike the columns before it")
                }
                class => class,
            }
        };
        let trailing =
            (leading.len() + 1..series.len()).rev().map(|index| (index, classify_trailing(index)));
        let trailing = trailing.take_while(|&(_, class)| class != Class::Data);
        let annotations: Vec<_> = leading.iter().copied().enumerate().chain(trailing).collect();
        for (position, &(_, class)) in annotations.iter().enumerate() {
            if let Class::Doubtful(sign) = class {
                let location = ItemList::new(&annotations[position..], |&(index, _)| {
                    self.describe_column(numeric[index])
                });
                let cause = format!("a column is either an annotation or data: {sign}");
                return Err(ErrorKind::misdetected(location, cause, Hint::FirstDataColumn));
            }
        }
        annotations.iter().for_each(|&(index, _)| self.roles[numeric[index]] = Role::Identifiers);
        Ok(())
    }
}
