package doctor

import (
	"context"

	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/octavia/config"
	"ovnlb/ovn"
)

// checkRollback says nothing if the database cannot be read, which another check reports.
func checkRollback(ctx context.Context, cfg *config.Config) []Finding {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	rollback, err := ovn.OpenRollback(ctx, daemon.Connection(cfg, cfg.Northbound))
	if err != nil {
		return nil
	}
	if prepared, err := rollback.Prepared(); err != nil || !prepared {
		return nil
	}
	return []Finding{{
		Warn, "roll-back", "a roll-back is prepared, so members on dead hosts and stopped servers still get traffic",
		"unless you are about to roll back, run `ovnlb prepare-rollback --cancel`",
	}}
}
