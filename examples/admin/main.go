// Admin manages what the example proxy uses: it keeps tokens in PostgreSQL, sets
// limits, and reports, exports, prunes and replays usage.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	_ "time/tzdata" // -zone must work on a machine without a zone database
)

// commands is in the order of the help text.
var commands = []struct {
	name, summary string
	run           func(command, context.Context) error
}{
	{"init", "create or upgrade the token table", command.initTokens},
	{"issue", "issue a token and print it", command.issue},
	{"list", "list the unexpired tokens, or those under a key id", command.list},
	{"update", "change what the token of an id grants", command.update},
	{"rotate", "replace the token of an id, and print the new one", command.rotate},
	{"revoke", "revoke a token, by itself or by its id, or all of a key id", command.revoke},
	{"limit", "set, list or delete budgets and rate limits", command.limits},
	{"report", "print the usage report, or an invoice", command.report},
	{"export", "print the usage events, as CSV or JSON Lines", command.export},
	{"prune", "delete old usage events, and keep their sums", command.prune},
	{"rebuild", "make the sums anew from the usage events", command.rebuild},
	{"replay", "write a spool to the usage database", command.replay},
	{"prices", "show the price of a model, and where it comes from", command.prices},
}

func helpText() string {
	var list strings.Builder
	for _, entry := range commands {
		fmt.Fprintf(&list, "  %-7s %s\n", entry.name, entry.summary)
	}
	return "usage: admin COMMAND [flags]\n\n" + list.String() + "\n\"admin COMMAND -h\" lists a command's flags."
}

// command is one run of the program.
type command struct {
	flags          *flag.FlagSet
	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := run(ctx, os.Args[1:], os.Stdin, os.Stdout, withStatusLine(os.Stderr))
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	fmt.Fprintln(os.Stderr, "admin:", err)
	if ctx.Err() != nil {
		os.Exit(130) // as a shell reports Ctrl-C
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		return errors.New("no command\n" + helpText())
	}
	c := command{flag.NewFlagSet(args[0], flag.ContinueOnError), args[1:], stdin, stdout, stderr}
	c.flags.SetOutput(stderr)
	for _, entry := range commands {
		if entry.name == args[0] {
			return entry.run(c, ctx)
		}
	}
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		fmt.Fprintln(stdout, helpText())
		return nil
	}
	return errors.New("unknown command\n" + helpText())
}

// parse reads the flags, and at most maxArgs arguments before, between or after
// them, which c.flags.Args then has.
func (c command) parse(maxArgs int) error {
	var arguments []string
	for rest := c.args; ; rest = c.flags.Args()[1:] {
		if err := c.flags.Parse(rest); err != nil {
			return err
		}
		if c.flags.NArg() == 0 {
			break
		}
		arguments = append(arguments, c.flags.Arg(0))
	}
	if len(arguments) > maxArgs {
		return errors.New("too many arguments (quote a value that has a space or a * in it)")
	}
	return c.flags.Parse(append([]string{"--"}, arguments...))
}

// dsnFlag defines a flag, and returns a function that gives its value or else that
// of a variable. The variable is not the flag's default, which -h would print.
func (c command) dsnFlag(name, variable, usage string) func() string {
	dsn := c.flags.String(name, "", usage+" (or $"+variable+")")
	return func() string { return cmp.Or(*dsn, os.Getenv(variable)) }
}
