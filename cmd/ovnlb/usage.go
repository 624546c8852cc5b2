package main

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
)

func newUsage(s *settings) *cobra.Command {
	var asJSON bool
	var project string
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "List each project's load balancers, proxies and traffic",
		Long: "List what each project has now, and what its present listeners have served since they were made.\n" +
			"Only proxies count traffic, so the listeners that OVN serves by itself are listed as not counted.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			var usage inspect.Usage
			err = daemon.Get(cmd.Context(), "/v1/usage?"+url.Values{"project": {project}}.Encode(), &usage)
			if err == nil && project != "" && len(usage.Projects) == 0 && !asJSON {
				return fmt.Errorf("no load balancer belongs to a project with the id %q", project)
			}
			return show(cmd.OutOrStdout(), usage, err, asJSON, printUsage)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&project, "project", "", "show only the project with this `id`")
	return s.offerSocket(cmd)
}

func printUsage(out io.Writer, usage inspect.Usage) {
	table, uncounted := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), false
	fmt.Fprintln(table, "PROJECT\tLOAD-BALANCERS\tLISTENERS\tMEMBERS\tPROXIES\tRESERVED-MIB\tCONNECTIONS\tBYTES-IN\tBYTES-OUT\tREQUEST-ERRORS\tNOT-COUNTED")
	for _, own := range usage.Projects {
		traffic, omitted := "-\t-\t-\t-", "-"
		if t := own.Traffic; t != nil {
			traffic = fmt.Sprintf("%d\t%d\t%d\t%d", t.Connections, t.BytesIn, t.BytesOut, t.RequestErrors)
		}
		if own.Uncounted > 0 {
			omitted, uncounted = counted(own.Uncounted, "listener"), true
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%s\t%s\n", cmp.Or(printable(own.ProjectID), "unknown"),
			own.LoadBalancers, own.Listeners, own.Members, own.Proxies, own.Reserved.MemoryMiB, traffic, omitted)
	}
	table.Flush()
	if uncounted {
		fmt.Fprintln(out, "OVN serves the listeners under NOT-COUNTED by itself, and counts nothing. Their traffic is in no column.")
	}
}
