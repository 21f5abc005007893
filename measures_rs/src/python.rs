//! The module `offlens.measures._core`. Arrays are borrowed, and the work runs without the GIL.

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use std::convert::Infallible;

    use arrow_array::{cast::AsArray, ffi_stream::RecordBatchStreamReader};
    use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
    use pyo3::{
        exceptions::{PyFloatingPointError, PyValueError},
        prelude::*,
        types::PyCapsule,
    };
    use xxhash_rust::xxh3::xxh3_128;

    use crate::{
        labels,
        rows::{Element, NotFinite, Rows, hash_pairs},
        spectrum,
        tally::{self, Steps},
    };

    #[pymodule_export]
    const SOURCE_FINGERPRINT: &str = env!("SOURCE_FINGERPRINT");
    #[pymodule_export]
    const UNKNOWN: u32 = tally::UNKNOWN;

    impl From<NotFinite> for PyErr {
        fn from(_: NotFinite) -> Self {
            PyFloatingPointError::new_err("a row holds NaN or an infinity")
        }
    }

    /// An array's bytes, a line for each row, and NumPy's letter for the type of its elements.
    type RawRows<'py> = (PyReadonlyArray2<'py, u8>, char);

    fn borrow<'a>((array, letter): &'a RawRows) -> PyResult<Rows<'a>> {
        let element = match letter {
            '?' => Element::Bool,
            'f' => Element::Float32,
            'd' => Element::Float64,
            _ => Element::Plain,
        };
        let width = array.shape()[1];
        if width == 0 || !array.is_c_contiguous() {
            return Err(PyValueError::new_err(
                "rows must be C-ordered and not empty",
            ));
        }
        Ok(Rows {
            bytes: array.as_slice()?,
            width,
            element,
        })
    }

    fn require_equal(lengths: &[usize]) -> PyResult<()> {
        if lengths.iter().all(|&length| length == lengths[0]) {
            return Ok(());
        }
        Err(PyValueError::new_err("the columns differ in length"))
    }

    #[pyfunction]
    fn count_pairs(py: Python, observations: RawRows, actions: RawRows) -> PyResult<usize> {
        let (observations, actions) = (borrow(&observations)?, borrow(&actions)?);
        require_equal(&[observations.count(), actions.count()])?;
        py.detach(|| {
            let mut labeller = labels::Labeller::default();
            labeller.extend(actions.count(), |range, keys| {
                hash_pairs(observations, actions, range, keys)
            })?;
            Ok(labeller.count())
        })
    }

    #[pyclass]
    #[derive(Default)]
    struct Labeller(labels::Labeller);

    #[pymethods]
    impl Labeller {
        #[new]
        fn new() -> Self {
            Self::default()
        }

        fn add(&mut self, py: Python, rows: RawRows) -> PyResult<()> {
            let rows = borrow(&rows)?;
            let hash = |range, keys: &mut Vec<u128>| rows.hash(range, |key| keys.push(key));
            Ok(py.detach(|| self.0.extend(rows.count(), hash))?)
        }

        /// Takes a table whose one column holds byte strings, where they lie.
        fn add_byte_strings(&mut self, py: Python, table: Bound<PyAny>) -> PyResult<()> {
            let unreadable = |cause| PyValueError::new_err(format!("{cause}"));
            let capsule: Bound<PyCapsule> =
                table.call_method0("__arrow_c_stream__")?.cast_into()?;
            let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
            // SAFETY: Arrow's protocol puts a stream in a capsule of that name, for us to take.
            let batches = unsafe { RecordBatchStreamReader::from_raw(stream.cast().as_ptr()) };
            for batch in batches.map_err(unreadable)? {
                let batch = batch.map_err(unreadable)?;
                let column = batch.columns().first();
                let strings = column.and_then(|column| column.as_binary_view_opt());
                let strings = strings.ok_or_else(|| PyValueError::new_err("not byte strings"))?;
                let Ok(()) = py.detach(|| {
                    self.0.extend(batch.num_rows(), |range, keys| {
                        keys.extend(range.map(|row| xxh3_128(strings.value(row))));
                        Ok::<_, Infallible>(())
                    })
                });
            }
            Ok(())
        }

        fn finish<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
            py.detach(|| std::mem::take(&mut self.0).ids())
                .into_pyarray(py)
        }
    }

    #[pyclass(frozen)]
    struct Spectrum(spectrum::Spectrum);

    #[pymethods]
    impl Spectrum {
        fn entries(&self) -> Vec<(u64, u64)> {
            self.0.entries.clone()
        }

        fn rows(&self) -> u64 {
            self.0.rows()
        }

        fn distinct(&self) -> u64 {
            self.0.distinct()
        }

        fn plug_in_entropy(&self) -> f64 {
            self.0.plug_in_entropy()
        }

        fn miller_madow_entropy(&self) -> f64 {
            self.0.miller_madow_entropy()
        }

        fn chao_shen_entropy(&self) -> f64 {
            self.0.chao_shen_entropy()
        }

        fn unseen_mass(&self) -> f64 {
            self.0.unseen_mass()
        }

        fn rarefied(&self, sample: u64) -> f64 {
            self.0.rarefied(sample)
        }
    }

    #[pyfunction]
    fn tally_steps(
        py: Python,
        states: PyReadonlyArray1<u32>,
        actions: PyReadonlyArray1<u32>,
        successors: PyReadonlyArray1<u32>,
        rewards: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<(Spectrum, Spectrum, Option<f64>, Option<f64>)> {
        let steps = Steps {
            states: states.as_slice()?,
            actions: actions.as_slice()?,
            successors: successors.as_slice()?,
            rewards: rewards.as_ref().map(|array| array.as_slice()).transpose()?,
        };
        let rewarded = steps.rewards.map_or(states.len(), <[f64]>::len);
        require_equal(&[states.len(), actions.len(), successors.len(), rewarded])?;
        let tally = py.detach(|| steps.tally());
        let (states, pairs) = (Spectrum(tally.states), Spectrum(tally.pairs));
        Ok((states, pairs, tally.outcome_entropy, tally.action_variety))
    }
}
