// Package doctor checks the daemon and everything that it depends on. It changes nothing, and takes no lock.
package doctor

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"ovnlb/octavia/config"
	"ovnlb/ovn"
)

// patience bounds each check.
const patience = 20 * time.Second

const enableDriver = "add ovn:OVN to [api_settings] enabled_provider_drivers, and restart octavia-api"

type Level string

const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "FAIL"
)

// Finding is the result of one check. Unless all is well, its remedy names the option at fault.
type Finding struct {
	Level   Level
	Subject string
	Text    string
	Remedy  string
}

func fine(subject, format string, arguments ...any) Finding {
	return Finding{Level: OK, Subject: subject, Text: fmt.Sprintf(format, arguments...)}
}

func broken(subject string, cause error, remedy string, arguments ...any) Finding {
	return Finding{Fail, subject, strings.ReplaceAll(cause.Error(), "\n", "; "), fmt.Sprintf(remedy, arguments...)}
}

func (f Finding) mild() Finding {
	f.Level = Warn
	return f
}

// check returns its findings, and stops at a failure that makes the rest pointless.
type check func(context.Context, *config.Config) []Finding

// Examine runs the checks at once, and yields their findings in a fixed order.
func Examine(ctx context.Context, sources []config.Source, version string) iter.Seq[Finding] {
	return func(yield func(Finding) bool) {
		cfg, err := config.Load(sources)
		if err != nil {
			yield(broken("configuration", err, "correct that, or name the files with --config-file and --config-dir"))
			return
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		var results []chan []Finding
		for _, run := range []check{
			checkConfiguration, checkPackages,
			checkDatabase("Northbound database", cfg.Northbound, ovn.Northbound),
			checkDatabase("Southbound database", cfg.Southbound, ovn.Southbound),
			checkNeutron, checkOctavia, checkAgent, checkStateDir, checkWeb, checkDaemon(version),
			checkHostAgents, checkRollback, checkMigrations,
		} {
			result := make(chan []Finding, 1)
			results = append(results, result)
			go func() { result <- run(ctx, cfg) }()
		}
		for _, result := range results {
			for _, finding := range <-result {
				if !yield(finding) {
					return
				}
			}
		}
	}
}

func checkConfiguration(_ context.Context, cfg *config.Config) []Finding {
	const subject = "configuration"
	findings := []Finding{fine(subject, "read %s", strings.Join(cfg.Files, ", "))}
	if len(cfg.Files) == 0 {
		findings[0] = Finding{Fail, subject, "no octavia.conf was found", "name it with --config-file"}
	}
	for _, warning := range cfg.Warnings {
		findings = append(findings, Finding{Level: Warn, Subject: subject, Text: warning})
	}
	if cfg.DriverOmitted {
		findings = append(findings, Finding{Warn, subject, "ovn is not an enabled provider driver", enableDriver})
	}
	if !cfg.AgentEnabled && len(cfg.Files) > 0 {
		findings = append(findings, Finding{
			Warn, subject, "octavia-driver-agent will not start the daemon",
			"add ovn to [driver_agent] enabled_provider_agents, unless something else runs `ovnlb serve`",
		})
	}
	return findings
}
