package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
	"ovnlb/ovn/lb/stored"
)

const ticketHelp = `Name a load balancer by its name, a VIP, a floating IP, a member's address with or without the
port, a URL, its id or the start of that, or the id of one of its parts. If several load balancers
match, they are listed and the command exits with 1.`

func newStatus(s *settings) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "status [NAME|ADDRESS|ID]",
		Short:             "List all load balancers, or show one as a tree",
		Long:              "List all load balancers, or show one as a tree with its recent history.\n\n" + ticketHelp,
		Example:           "  ovnlb status\n  ovnlb status shop\n  ovnlb status 203.0.113.40",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: s.completeID,
		RunE: func(cmd *cobra.Command, ids []string) error {
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if len(ids) == 0 {
				page, err := daemon.Balancers(cmd.Context(), true)
				return show(out, page, err, asJSON, printTable)
			}
			var actor inspect.Actor
			err = daemon.About(cmd.Context(), "/v1/actors/", ids[0], &actor)
			return show(out, actor, err, asJSON, printActor)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return s.offerSocket(cmd)
}

func (s *settings) completeID(
	cmd *cobra.Command, _ []string, typed string,
) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	daemon, err := s.connect()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	page, _ := daemon.Balancers(cmd.Context(), false) // without a daemon there is nothing to offer
	for _, actor := range page.Actors {
		if strings.HasPrefix(actor.ID, typed) {
			ids = append(ids, cobra.CompletionWithDesc(actor.ID, printable(actor.Name)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func printTable(out io.Writer, page inspect.Page) {
	if nb := page.OVN.Northbound; !nb.Connected {
		fmt.Fprintf(out, "This may be out of date: the Northbound database is not connected (%s).\n",
			printable(nb.Problem))
	} else if page.OVNProblem != "" {
		fmt.Fprintf(out, "This may be out of date: one of OVN's databases does not answer (%s).\n", printable(page.OVNProblem))
	}
	if page.OctaviaProblem != "" {
		fmt.Fprintf(out, "Provisioning statuses are unknown without Octavia's API (%s).\n",
			printable(page.OctaviaProblem))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	// New columns go last, because scripts may read the earlier ones by position.
	fmt.Fprintln(table, "ID\tNAME\tVIP\tSTATUS\tLISTENERS\tMEMBERS\tACTOR\tQUEUE\tRESTARTS"+
		"\tPROVISIONING\tFLOATING-IP\tPROJECT")
	cell := func(text string) string { return cmp.Or(printable(text), "-") }
	for _, actor := range page.Actors {
		tree, up, members := cmp.Or(actor.StatusTree, new(inspect.StatusTree)), 0, 0
		for _, pool := range tree.Pools {
			for _, member := range pool.Members {
				members++
				if member.Status == messages.Online || member.Status == messages.NoMonitor {
					up++
				}
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d/%d\t%s\t%d\t%d\t%s\t%s\t%s\n",
			actor.ID, cell(actor.Name), cell(actor.VIP), cell(string(tree.Status)), len(tree.Listeners), up, members,
			actor.State, len(actor.Queue), actor.Restarts,
			cell(string(actor.Provisioning)), cell(strings.Join(tree.FloatingIPs, ",")), cell(actor.ProjectID))
	}
}

var origins = map[stored.Origin]string{
	stored.Stamped: "last written by ovnlb",
	stored.Foreign: "written by ovn-octavia-provider or a newer ovnlb, and left as they are until a request or a sync",
	stored.Altered: "changed by someone else since ovnlb wrote them, and to be restored from Octavia",
}

func printActor(out io.Writer, actor inspect.Actor) {
	if tree := actor.StatusTree; tree != nil {
		loadBalancerNode(actor.ID, actor.Name, *tree).print(out, "", "")
		fmt.Fprintln(out)
		printIdentity(out, actor.Identity)
		fmt.Fprintf(out, "OVN rows: %d, %s\n", len(actor.Rows), origins[tree.Origin])
		printVIPSettings(out, *tree)
		if tree.Migration != "" {
			fmt.Fprintf(out, "Migration: %s, and not finished\n", tree.Migration)
		}
		if len(actor.Concerns) > 0 {
			fmt.Fprintln(out, "Needs attention:", strings.Join(actor.Concerns, "; "))
		}
	} else if actor.Provisioning != "" {
		fmt.Fprintf(out, "%s  (%s)\n\n", printable(strings.TrimSpace(title(actor.Name)+" "+actor.VIP)), actor.ID)
		printIdentity(out, actor.Identity)
		fmt.Fprintln(out, "OVN rows: none, so it carries no traffic")
	}
	if actor.Since.IsZero() {
		fmt.Fprintln(out, "This daemon has no work in progress for it.")
	} else {
		fmt.Fprintf(out, "Work on this host: %s since %s, %d restarts after a crash\n",
			actor.State, clock(actor.Since), actor.Restarts)
	}
	if actor.Postponed != "" {
		fmt.Fprintf(out, "Postponed: %s\n", printable(actor.Postponed))
	}
	for _, request := range actor.Queue {
		fmt.Fprintf(out, "Unfinished request: %s %s, accepted %s\n", request.Operation, request.Target,
			clock(request.Accepted))
	}
	if actor.LastError != nil {
		fmt.Fprintf(out, "Last error: %s %s\n", clock(actor.LastError.Time), printable(actor.LastError.Text))
	}
	if len(actor.History) > 0 {
		fmt.Fprintln(out, "Recent history:")
	}
	for _, event := range actor.History {
		fmt.Fprintf(out, "  %s %s\n", clock(event.Time), printable(event.Text))
	}
}

func printVIPSettings(out io.Writer, tree inspect.StatusTree) {
	if tree.Held {
		fmt.Fprintln(out, "VIP: held by one proxy at a time, because no router led to it when it began to serve")
	}
	if groups := tree.VIPSettings.GroupIDs; len(groups) > 0 {
		fmt.Fprintln(out, "VIP's security groups:", printable(strings.Join(groups, ", ")))
	}
	if policy := tree.VIPSettings.QoSPolicyID; policy != "" {
		fmt.Fprintln(out, "VIP's QoS policy:", printable(policy))
	}
}

func printIdentity(out io.Writer, identity inspect.Identity) {
	fmt.Fprintln(out, "Project:", printable(cmp.Or(identity.ProjectID, "unknown")))
	fmt.Fprintln(out, "Provisioning status:", printable(string(cmp.Or(identity.Provisioning, inspect.Unknown))))
}

func title(name string) string { return strings.TrimSpace("load balancer " + name) }

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }
