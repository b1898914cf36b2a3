//! Every form, cut every way, against one plain pass.
