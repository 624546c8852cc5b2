package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"ovnlb/messages"
)

func newSync(s *settings) *cobra.Command {
	var options messages.SyncOptions
	cmd := &cobra.Command{
		Use:   "sync [ID...]",
		Short: "Make OVN match Octavia",
		Long: `Make OVN match Octavia, for the load balancers with these full ids, or for all.

A sync takes over the rows that ovn-octavia-provider wrote, and tries objects in ERROR again. It also
removes a load balancer from networks and routers that have neither its VIP nor a member behind them.
Clients on those networks lose access, so read the output of --dry-run first.`,
		Example:           "  ovnlb sync --dry-run\n  ovnlb sync --filter project_id=PROJECT",
		ValidArgsFunction: s.completeID,
		RunE: func(cmd *cobra.Command, ids []string) error {
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			options.IDs = ids
			stream, err := daemon.Call(cmd.Context(), "/v1/sync", options)
			if err != nil {
				return err
			}
			defer stream.Close()
			return printSync(cmd.OutOrStdout(), stream, options)
		},
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "print what would change, and change nothing")
	cmd.Flags().BoolVar(&options.RemoveOrphans, "remove-orphans", false,
		"delete the OVN rows and VIP ports of load balancers that Octavia does not know")
	cmd.Flags().StringToStringVar(&options.Filters, "filter", nil,
		"select by a field of Octavia's API, as in project_id=`VALUE`; may be repeated")
	return s.offerSocket(cmd)
}

func printSync(out io.Writer, stream io.Reader, options messages.SyncOptions) error {
	for in := jsontext.NewDecoder(stream); ; {
		var line struct {
			messages.SyncResult
			Summary map[messages.SyncOutcome]int `json:"summary"`
		}
		if err := json.UnmarshalDecode(in, &line); err != nil {
			return fmt.Errorf("the sync was cut short: %w", err)
		}
		if line.Summary != nil {
			return printSummary(out, line.Summary, options)
		}
		progress := fmt.Sprintf("[%d/%d] %s %s %s", line.Done, line.Total, line.ID, line.Outcome, printable(line.Error))
		fmt.Fprintln(out, strings.TrimSpace(progress))
		if line.Outcome == messages.SyncOrphan && !options.RemoveOrphans {
			fmt.Fprintln(out, "    Only --remove-orphans would do this:")
		}
		for _, change := range line.Diff {
			fmt.Fprintln(out, "   ", printable(change))
		}
	}
}

func printSummary(out io.Writer, summary map[messages.SyncOutcome]int, options messages.SyncOptions) error {
	var counts []string
	for _, outcome := range messages.SyncOutcomes {
		counts = append(counts, fmt.Sprint(summary[outcome], " ", outcome))
	}
	fmt.Fprintln(out, strings.Join(counts, ", "))
	if options.DryRun {
		fmt.Fprintln(out, "This was a dry run: nothing was changed.")
	}
	if summary[messages.SyncOrphan] > 0 && !options.RemoveOrphans {
		fmt.Fprintln(out, "An orphan is in OVN or Neutron, but not in Octavia. Only --remove-orphans deletes it.")
	}
	if summary[messages.SyncFailed] > 0 {
		return fmt.Errorf("%d load balancers could not be synchronised", summary[messages.SyncFailed])
	}
	return nil
}
