"""What every solver shares: results, argument checks, penalties and the driver."""
