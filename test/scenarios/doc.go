// Package scenarios tests whole daemons from outside, against package cloud: the failures that this
// kind of software is known for, recovery, sync and maintenance. What a single sequence of driver
// calls can show is left to the conformance kit.
package scenarios
