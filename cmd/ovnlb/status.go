package main

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
)

func newStatus(s *settings) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "status [ID]",
		Short:             "Show all load balancers, or one as a tree",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: s.completeID,
		RunE: func(cmd *cobra.Command, ids []string) error {
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if len(ids) == 0 {
				page, err := daemon.Balancers(cmd.Context(), "")
				return show(out, page, err, asJSON, printTable)
			}
			var actor inspect.Actor
			err = daemon.Get(cmd.Context(), "/v1/actors/"+url.PathEscape(ids[0]), &actor)
			return show(out, actor, err, asJSON, printActor)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return s.offerSocket(cmd)
}

func (s *settings) completeID(cmd *cobra.Command, _ []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	daemon, err := s.connect()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	page, _ := daemon.Balancers(cmd.Context(), typed) // without a daemon there is nothing to offer
	for _, actor := range page.Actors {
		if strings.HasPrefix(actor.ID, typed) {
			ids = append(ids, cobra.CompletionWithDesc(actor.ID, printable(treeOf(actor).Name)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func treeOf(actor inspect.Actor) inspect.StatusTree {
	return *cmp.Or(actor.StatusTree, &inspect.StatusTree{Status: "-"})
}

func printTable(out io.Writer, page inspect.Page) {
	if nb := page.OVN.Northbound; !nb.Connected {
		fmt.Fprintf(out, "This may be out of date: the Northbound database is not connected (%s).\n", printable(nb.Problem))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "ID\tNAME\tVIP\tSTATUS\tLISTENERS\tMEMBERS\tACTOR\tQUEUE\tRESTARTS")
	for _, actor := range page.Actors {
		tree, up, members, vip := treeOf(actor), 0, 0, "-"
		for _, pool := range tree.Pools {
			for _, member := range pool.Members {
				if members++; member.Status == messages.Online || member.Status == messages.NoMonitor {
					up++
				}
			}
		}
		if len(tree.VIPs) > 0 {
			vip = tree.VIPs[0].String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d/%d\t%s\t%d\t%d\n", actor.ID, cmp.Or(printable(tree.Name), "-"), vip,
			tree.Status, len(tree.Listeners), up, members, actor.State, len(actor.Queue), actor.Restarts)
	}
}

func printActor(out io.Writer, actor inspect.Actor) {
	if tree := actor.StatusTree; tree != nil {
		loadBalancerNode(actor.ID, *tree).print(out, "", "")
		fmt.Fprintf(out, "\nrows: %d, %s\n", len(actor.Rows), tree.Origin)
	}
	fmt.Fprintf(out, "actor: %s since %s, %d restarts\n", actor.State, clock(actor.Since), actor.Restarts)
	if actor.Postponed != "" {
		fmt.Fprintf(out, "postponed: %s\n", printable(actor.Postponed))
	}
	for _, request := range actor.Queue {
		fmt.Fprintf(out, "queued: %s %s, accepted %s\n", request.Operation, request.Target, clock(request.Accepted))
	}
	if actor.LastError != nil {
		fmt.Fprintf(out, "last error: %s %s\n", clock(actor.LastError.Time), printable(actor.LastError.Text))
	}
	for _, event := range actor.History {
		fmt.Fprintf(out, "  %s %s\n", clock(event.Time), printable(event.Text))
	}
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

func loadBalancerNode(id string, tree inspect.StatusTree) node {
	fronts := strings.Trim(fmt.Sprint(tree.VIPs), "[]")
	if len(tree.FloatingIPs) > 0 {
		fronts += ", floating " + strings.Join(tree.FloatingIPs, " ")
	}
	root := newNode(tree.Status, strings.TrimSpace("load balancer "+tree.Name)+" "+fronts, id)
	listened := map[string]bool{}
	for _, listener := range tree.Listeners {
		text := fmt.Sprintf("listener %s/%d", listener.Protocol, listener.Port)
		if len(listener.AllowedCIDRs) > 0 {
			text += fmt.Sprint(" from ", listener.AllowedCIDRs)
		}
		child := newNode(listener.Status, text, listener.ID)
		for _, pool := range tree.Pools {
			if pool.ID == listener.PoolID {
				child.children, listened[pool.ID] = []node{poolNode(pool)}, true
			}
		}
		root.children = append(root.children, child)
	}
	for _, pool := range tree.Pools {
		if !listened[pool.ID] {
			root.children = append(root.children, poolNode(pool))
		}
	}
	return root
}

func poolNode(pool inspect.PoolStatus) node {
	n := newNode(pool.Status, "pool "+string(pool.Algorithm), pool.ID)
	if monitor := pool.Monitor; monitor != nil {
		n.children = append(n.children, newNode(monitor.Status, fmt.Sprintf("monitor every %d s", monitor.Interval), monitor.ID))
	}
	for _, member := range pool.Members {
		text := "member " + member.Endpoint().String()
		if member.Weight != 1 {
			text += fmt.Sprint(" weight ", member.Weight)
		}
		if member.Backup {
			text += " backup"
		}
		n.children = append(n.children, newNode(member.Status, text, member.ID))
	}
	return n
}
