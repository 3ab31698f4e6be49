// cohort::compiled: the Trainer, and the functions over files of rows.
