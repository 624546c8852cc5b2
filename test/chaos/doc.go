// Package chaos runs three daemons on Raft clusters while users make requests and everything
// around them fails, then compares the cloud with an independent model. test/README.md says
// what that shows, and how to run and replay it.
package chaos
