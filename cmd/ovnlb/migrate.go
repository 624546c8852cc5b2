package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/mattn/go-isatty"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
	"ovnlb/migration"
	"ovnlb/octavia"
)

// sourceProviders has the names that each kind of provider goes by in Octavia's database.
var sourceProviders = map[string][]messages.Provider{"amphora": messages.AmphoraProviders, "ovn": {messages.ProviderOVN}}

// selection is the load balancers that a command of `ovnlb migrate` is for, and what it works with.
type selection struct {
	ids           []string
	project, from string
	all, asJSON   bool

	daemon *inspect.Client
	helper *migration.Helper
}

func newMigrate(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move running load balancers from the amphora, or from the provider ovn, to the provider ovnlb",
		Long: "Move running load balancers to the provider ovnlb, with their ids, addresses, statistics and open connections.\n" +
			"These commands use Octavia's database, as octavia.conf names it. Each can be interrupted and run again, on any controller.",
		Example: "  ovnlb migrate plan --all\n  ovnlb migrate start --project PROJECT\n  ovnlb migrate finish --all",
	}
	var o migration.Options
	var undoGrace time.Duration
	start := newMigrateStep(s, migration.Start, &o, "Give new connections to ovnlb, and leave the open ones to the amphorae")
	start.Flags().DurationVar(&o.Idle, "idle", time.Minute, "the longest silence of a connection through a distributed floating IP that is to be kept")
	start.Flags().DurationVar(&o.Watch, "watch", 15*time.Second, "how long to look for clients at the proxies before going back, or 0 not to look")
	undo := newMigrateStep(s, migration.Undo, &o, "Return load balancers to their old provider, with what their tenants have changed")
	undo.Flags().DurationVar(&undoGrace, "grace", time.Minute, "how long the proxies' connections get to end by themselves")
	undo.PreRun = func(*cobra.Command, []string) { o.Grace = undoGrace }
	finish := newMigrateStep(s, migration.Finish, &o, "Remove the amphorae of load balancers that have moved. This cannot be undone")
	finish.Flags().DurationVar(&o.Grace, "wait", 0, "how long to wait for an amphora's connections to end")
	finish.Flags().BoolVar(&o.Force, "force", false, "cut the connections that are still open after that, and go on even if the proxies do not serve")
	cmd.AddCommand(newMigratePlan(s), start, undo, finish)
	return cmd
}

// selecting adds the flags that choose load balancers. Without isNew, they choose among those that are being migrated.
func selecting(s *settings, cmd *cobra.Command, isNew bool, run func(*cobra.Command, *selection) error) *cobra.Command {
	c := &selection{}
	cmd.Flags().BoolVar(&c.all, "all", false, "take all load balancers")
	cmd.Flags().StringVar(&c.project, "project", "", "take those of the project with this `id`")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")
	if isNew {
		cmd.Flags().StringVar(&c.from, "from", "amphora", "with --all or --project, the `provider` to take them from: amphora or ovn")
	}
	cmd.MarkFlagsMutuallyExclusive("all", "project")
	cmd.RunE = func(cmd *cobra.Command, ids []string) (err error) {
		switch bad := slices.IndexFunc(ids, func(id string) bool { return !messages.IsUUID(id) }); {
		case len(ids) > 0 == (c.all || c.project != ""):
			return errors.New("give either the ids of load balancers, or --project, or --all")
		case bad >= 0:
			return fmt.Errorf("%.80q is not the id of a load balancer, and names are not accepted", ids[bad])
		case isNew && sourceProviders[c.from] == nil:
			return errors.New("--from must be amphora or ovn")
		}
		if c.daemon, err = s.connect(); err != nil {
			return err
		}
		if c.helper, err = migration.StartHelper(octavia.Python(), s.flags(), cmd.ErrOrStderr()); err != nil {
			return err
		}
		defer c.helper.Close()
		if c.ids = ids; len(ids) == 0 {
			err = c.find(cmd.Context())
		}
		if err != nil {
			return err
		}
		c.ids = slices.Compact(slices.Sorted(slices.Values(c.ids)))
		return run(cmd, c)
	}
	return cmd
}

// flags names the same configuration for Octavia's own code.
func (s *settings) flags() (flags []string) {
	for _, source := range s.sources {
		path, _ := filepath.Abs(source.Path) // It has just been read.
		flags = append(flags, map[bool]string{false: "--config-file=", true: "--config-dir="}[source.Dir]+path)
	}
	return flags
}

// covered returns the load balancers of the migrations that --all or --project takes in.
func (c *selection) covered(migrations []messages.Migration) (ids []string) {
	for _, m := range migrations {
		if c.all || c.project != "" && m.ProjectID == c.project {
			ids = append(ids, m.LoadBalancerID)
		}
	}
	return ids
}

// find gives a start the migrations that an earlier one has left unfinished, too.
func (c *selection) find(ctx context.Context) (err error) {
	var listing inspect.Migrations
	if c.from != "" {
		c.ids, err = c.helper.Select(ctx, sourceProviders[c.from], c.project)
	} else {
		c.ids, err = c.helper.SelectMigrating(ctx, c.project)
	}
	if err = cmp.Or(err, c.daemon.Get(ctx, "/v1/migrations", &listing)); err != nil {
		return err
	}
	fromElsewhere := func(m messages.Migration) bool {
		return c.from != "" && !slices.Contains(sourceProviders[c.from], m.From)
	}
	c.ids = append(c.ids, c.covered(slices.DeleteFunc(listing.Migrations, fromElsewhere))...)
	if len(c.ids) > 0 || c.all {
		return nil
	}
	// A project's name or a mistyped id would otherwise look like work that is done.
	others, err := c.helper.Select(ctx, slices.Concat(messages.AmphoraProviders, []messages.Provider{messages.ProviderOVN, messages.ProviderOVNLB}), c.project)
	if err == nil && len(others) == 0 {
		err = fmt.Errorf("no project with the id %.80q has a load balancer", c.project)
	}
	return err
}

func newMigrateStep(s *settings, goal migration.Goal, options *migration.Options, short string) *cobra.Command {
	const mostAtOnce, poll = 50, 400 * time.Millisecond
	var batch int
	cmd := &cobra.Command{Use: string(goal) + " [ID...]", Short: short}
	cmd.Flags().IntVar(&batch, "batch", 10, "how many to work on at once")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 2*time.Minute, "how long each step may wait for the cloud")
	return selecting(s, cmd, goal == migration.Start, func(cmd *cobra.Command, c *selection) error {
		if batch < 1 || batch > mostAtOnce || options.Timeout <= 0 || min(options.Watch, options.Grace, options.Idle) < 0 {
			return fmt.Errorf("--batch must be between 1 and %d, --timeout more than 0, and no time negative", mostAtOnce)
		}
		report := newMigrationReport(cmd, c)
		runner := migration.Runner{Goal: goal, Options: *options, Database: c.helper, Daemon: c.daemon, Poll: poll, Tell: report.tell}
		runner.Run(cmd.Context(), c.ids, batch)
		return report.end()
	})
}

// migrationReport prints a line for each load balancer, above a bar. For a single one it prints each step too.
type migrationReport struct {
	out    io.Writer
	asJSON bool
	bar    *progressbar.ProgressBar
	total  int
	counts map[migration.Outcome]int
}

func newMigrationReport(cmd *cobra.Command, c *selection) *migrationReport {
	visible := len(c.ids) > 1 && !c.asJSON && isatty.IsTerminal(os.Stderr.Fd())
	bar := progressbar.NewOptions(max(len(c.ids), 1), progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetVisibility(visible),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	return &migrationReport{cmd.OutOrStdout(), c.asJSON, bar, len(c.ids), map[migration.Outcome]int{}}
}

func (r *migrationReport) tell(event migration.Event) {
	_ = r.bar.Clear() // A terminal that cannot be written to must not stop a migration.
	switch {
	case r.asJSON:
		_ = json.MarshalEncode(jsontext.NewEncoder(r.out), event)
	case event.Outcome != "":
		fmt.Fprintln(r.out, strings.TrimSuffix(printable(fmt.Sprintf("%s (%s) %s: %s", event.ID, event.Name, event.Outcome, event.Reason)), ": "))
	case r.total == 1 && (event.Phase != "" || event.Reason != ""):
		fmt.Fprintln(r.out, " ", printable(cmp.Or(string(event.Phase), string(event.Step)+": "+event.Reason)))
	}
	if event.Outcome == "" {
		_ = r.bar.RenderBlank()
		return
	}
	r.counts[event.Outcome]++
	_ = r.bar.Add(1)
}

func (r *migrationReport) end() error {
	_ = r.bar.Clear()
	left, parts := r.total, []string{}
	for _, outcome := range []migration.Outcome{migration.Moved, migration.Undone, migration.Finished, migration.Unchanged, migration.Skipped, migration.Failed} {
		if count := r.counts[outcome]; count > 0 {
			left, parts = left-count, append(parts, fmt.Sprint(count, " ", outcome))
		}
	}
	if left > 0 {
		parts = append(parts, fmt.Sprint(left, " not begun"))
	}
	summary := cmp.Or(strings.Join(parts, ", "), "No load balancer was selected.")
	if r.asJSON {
		_ = json.MarshalEncode(jsontext.NewEncoder(r.out), map[string]any{"summary": r.counts, "not_begun": left}, json.Deterministic(true))
	}
	if left+r.counts[migration.Skipped]+r.counts[migration.Failed] > 0 {
		return errors.New(summary)
	} else if !r.asJSON {
		fmt.Fprintln(r.out, summary)
	}
	return nil
}
