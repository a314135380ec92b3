//! `nmf topics`: the topics of a collection of documents.

use std::path::{Path, PathBuf};

use clap::Args;
use nmf_io::{Axis, LabelledMatrix};
use nmfkit::topics::{TopicFit, TopicModel};
use nmfkit::{SavedModel, Stop, find_largest, with_precision};

use crate::arguments::{CommonArgs, create_rank_parser};
use crate::error::Result;
use crate::factors::Factors;
use crate::job::{Float, Job, create_numbered_axis, get_label};

/// Words that describe a topic in the report on new documents.
const TRANSFORM_WORD_COUNT: usize = 8;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf topics articles -r 20 -o topics")]
pub(crate) struct Topics {
    /// A directory of text files, a file with a document on each line, or documents × words counts
    input: PathBuf,
    /// The number of topics
    #[arg(short, long, value_name = "K", display_order = 0, value_parser = create_rank_parser())]
    rank: usize,
    /// How many words to list for each topic
    #[arg(long, value_name = "N", default_value_t = 12)]
    words: usize,
    #[command(flatten)]
    common: CommonArgs,
}

impl Topics {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("topics", &self.input, &self.common, |job| {
            let input = job.read_documents(&self.input)?;
            with_precision!(input.dtype().fits_f32(), T => self.find_topics::<T>(job, &input))
        })
    }

    fn find_topics<T: Float>(&self, job: &mut Job, input: &LabelledMatrix) -> Result<String> {
        let settings = nmfkit::topics::Topics::new(self.rank).seed(job.seed());
        let counts = input.data::<T>()?;
        let bar = job.create_progress_bar("Finding topics");
        let found = bar.run_observed(|observer| settings.run_observed(counts, observer))?;
        let names = &create_numbered_axis("topic", self.rank);
        let (components, coefficients) = (&found.topic_words, &found.document_topics);
        let factors = Factors { input, names, components, coefficients };
        factors.write_coefficients(job, "document_topics")?;
        factors.write_components(job, "topic_words")?;
        let model = found.model.clone().with_words(input.features.labels.clone())?;
        job.output.write_bytes("model.nmf", SavedModel::Topics(model).to_bytes())?;

        let (labels, get_word) = (found.labels(), |word| get_label(&input.features, word));
        let (mut rows, mut charts, sizes) =
            (Vec::new(), Vec::new(), count_documents(&labels, self.rank));
        for (topic, &anchor) in found.anchors.iter().enumerate() {
            let (name, words) = (get_label(names, topic), found.top_words(topic, self.words));
            let word_list = words.iter().copied().map(get_word).collect::<Vec<_>>().join(", ");
            job.print_status(format_args!("{name}: {word_list}"));
            rows.push(vec![name.clone(), sizes[topic].to_string(), get_word(anchor), word_list]);
            let bars =
                words.iter().map(|&word| (get_word(word), components[(word, topic)].to_f64()));
            charts.push((name, bars.collect()));
        }
        let header = ["Topic", "Documents", "Anchor", "Words"];
        let records = [header.map(str::to_lowercase).to_vec()].into_iter().chain(rows.clone());
        job.output.write("topics.csv", |path| nmf_io::table::write_records(path, records))?;
        job.report.add_section("Words", "The top words of each topic.").add_bar_charts(charts);
        let caption = "A document is assigned to its largest topic. An anchor is a frequent word with little weight in the other topics.";
        job.report.add_section("Topics", caption).add_table(&header, rows.into_iter());
        add_typical_documents(job, input, names, &found);

        job.add_notes(&found.notes);
        job.record_fields(&found);
        job.record("rank", self.rank);
        let ending = if found.stop == Stop::Interrupted { " The fit was interrupted." } else { "" };
        Ok(format!("{}{ending}", describe_sizes(&sizes, labels.len())))
    }
}

fn count_documents(labels: &[Option<usize>], topic_count: usize) -> Vec<usize> {
    let mut sizes = vec![0; topic_count];
    labels.iter().flatten().for_each(|&topic| sizes[topic] += 1);
    sizes
}

fn describe_sizes(sizes: &[usize], document_count: usize) -> String {
    let [min, max] = [sizes.iter().min(), sizes.iter().max()].map(|size| size.unwrap_or(&0));
    format!("{document_count} documents fall into {} topics, of {min} to {max} each.", sizes.len())
}

fn add_typical_documents<T: Float>(
    job: &mut Job,
    input: &LabelledMatrix,
    names: &Axis,
    found: &TopicFit<T>,
) {
    let mut rows = Vec::new();
    for (topic, documents) in found.typical_documents.iter().enumerate() {
        // The table is limited to 200 rows.
        let count = (200 / found.typical_documents.len()).clamp(1, 3);
        for (position, &document) in documents.iter().take(count).enumerate() {
            let name = if position == 0 { get_label(names, topic) } else { String::new() };
            let excerpt = input.excerpts.as_ref().map(|excerpts| excerpts[document].clone());
            let cells = [name, get_label(&input.samples, document)];
            rows.push(cells.into_iter().chain(excerpt).collect());
        }
    }
    let header = &["Topic", "Document", "Excerpt"][..2 + usize::from(input.excerpts.is_some())];
    let caption = "Those whose words are most like each topic's.";
    job.report.add_section("Typical documents", caption).add_table(header, rows.into_iter());
}

/// `nmf transform` with a model of `nmf topics`.
pub(super) fn apply_model(job: &mut Job, path: &Path, model: &TopicModel) -> Result<String> {
    let input = &job.read_documents(path)?;
    let names = &create_numbered_axis("topic", model.rank());
    let labels = with_precision!(input.dtype().fits_f32(), T => {
        let (counts, words) = (input.data::<T>()?, input.features.labels.as_deref());
        let found = job.create_progress_bar("Transforming").run(|| model.transform(counts, words))?;
        job.write_matrix("document_topics", &input.samples, names, &found.document_topics)?;
        job.add_notes(&found.notes);
        found.labels()
    });
    let (sizes, weights) = (count_documents(&labels, model.rank()), model.topic_words::<f32>());
    let format_row = |topic: usize| {
        let values = weights.column(topic).into_iter().map(|&weight| f64::from(weight));
        let get_word =
            |word: usize| model.words().map_or(word.to_string(), |words| words[word].clone());
        let words: Vec<_> =
            find_largest(values, TRANSFORM_WORD_COUNT).into_iter().map(get_word).collect();
        vec![get_label(names, topic), sizes[topic].to_string(), words.join(", ")]
    };
    let section = job.report.add_section("Topics", "A document is assigned to its largest topic.");
    section.add_table(&["Topic", "Documents", "Words"], (0..model.rank()).map(format_row));
    job.record("rank", model.rank());
    Ok(describe_sizes(&sizes, labels.len()))
}
