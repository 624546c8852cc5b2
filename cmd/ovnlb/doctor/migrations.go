package doctor

import (
	"context"
	"fmt"
	"time"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
	"ovnlb/octavia/config"
)

// abandonedAfter is far longer than any phase takes while a command works on it.
const abandonedAfter = 15 * time.Minute

func checkMigrations(ctx context.Context, cfg *config.Config) (findings []Finding) {
	var listing inspect.Migrations
	_ = inspect.NewClient(cfg.Socket).Get(ctx, "/v1/migrations", &listing) // The daemon has a check of its own.
	if count := len(listing.Migrations); count > 0 {
		findings = append(findings, fine("migrations", "%d are begun and not finished, which `ovnlb migrate plan --all` lists", count))
	}
	for _, m := range listing.Migrations {
		if m.Phase != messages.Moved && time.Since(m.Since) > abandonedAfter {
			findings = append(findings, Finding{
				Warn, "migrations", fmt.Sprintf("%s has been left %s, so its tenant's changes may be refused, or take no effect", m.LoadBalancerID, m.Phase),
				"run the interrupted `ovnlb migrate` command again",
			})
		}
	}
	return findings
}
