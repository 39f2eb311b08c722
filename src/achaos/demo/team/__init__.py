"""Four agents that publish a sales report: a coordinator, a researcher, a writer and a publisher."""
