"""The compiled engine: it computes a reduction over the pairs of two datasets, without the GIL.

A job combines four parts, each behind one interface:

- a source (`sources/`) supplies rows, dense or sparse, or precomputed values;
- a measure (`measure/`) is a specification of kernels, with declared traits;
- an index (`indexes/`) decides which pairs are computed;
- a reduction (`reductions/`) keeps the matrix, the top k, the pairs within a radius, or sums.

Python, the C API, clustering and Dask all dispatch through `executor`::

    execute_problem(problem, reduction, worker)
      plan_job
        planner.start_plan        each index: supports, estimate_cost
        index_selection           splits off incomplete_rows, samples, then index.build, run_trial
        planner.complete_plan     index.configure
      run_job
        index.start_job
        parallel.run_tasks        one task per range of x (PARALLEL_ON_X) and of y (PARALLEL_ON_Y)
          index.search            packs chunks of rows, and passes tiles to reduction.process_tile
          incomplete_scan         the same queries against the rows with missing values
        reduction.merge_task, reduction.finalize

The planner is cost-based, and its result is an `ExecutionPlan` (`types.pxd`). Pairs are computed as
in a blocked matrix product: rows are packed into cache-sized chunks, and a SIMD microkernel from
`proxim._kernels` computes one register tile at a time. `prepared` keeps a dataset's packed rows and
index for many jobs.
"""
