package node

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
)

//go:embed belay_epmd.erl
var epmdSource string

// start makes the member's run folder and runs its node.
func (m member) start(folder string) error {
	if !m.ip.Is4() {
		return fmt.Errorf("RabbitMQ is run on IPv4 only, and this cell's address is %s; give the cell another --ip",
			m.ip)
	}
	found, err := findInstallation(folder, os.Getenv("BELAY_PATH"))
	if err != nil && membercmd.Contained() {
		return fmt.Errorf("rabbitmq-server: not found on the image's PATH, which is %s; "+
			"use the official image, or one built from it", os.Getenv("BELAY_PATH"))
	} else if err != nil {
		return err
	}
	if err := m.writeRunFolder(found); err != nil {
		return fmt.Errorf("cannot write RabbitMQ's files: %w", err)
	}
	erlang, err := m.compileEpmd()
	if err != nil {
		return err
	}
	if err := membercmd.WriteAbout("RabbitMQ %s on Erlang/OTP %s", found.version, erlang); err != nil {
		return err
	}

	// RabbitMQ would boot without a word about a plugin that it does not have. But one that has run before must
	// come back, or a mistake in the list would keep down each node that happened to restart.
	_, statErr := os.Stat(m.path(enabledPluginsFile))
	firstStart := statErr != nil
	if err := m.setPlugins("--offline"); err != nil {
		if firstStart {
			return errors.Join(err, os.RemoveAll(m.path(enabledPluginsFile)))
		}
		fmt.Fprintln(os.Stderr, "Starting with the plugins that this node had before.")
	}

	conf, err := m.readConf()
	if err != nil {
		return err
	}
	return serve(m.program("rabbitmq-server"), m.serverArgs(conf))
}

func (m member) writeRunFolder(found installation) error {
	run := m.path(rabbitmq.RunFolder)
	if err := os.RemoveAll(run); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(run, "ports"), 0o700); err != nil {
		return err
	}
	inet, err := os.ReadFile(m.file(rabbitmq.InetFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	files := map[string]string{
		rabbitmq.RunEnvFile: m.envFile(),
		confFile:            m.discoveryConf(),
		inetFile:            m.inetrc() + string(inet),
		epmdFile:            epmdSource,
	}
	if membercmd.Contained() {
		if err := m.addContainerFiles(files); err != nil {
			return err
		}
	}
	for name, content := range files {
		if err := os.WriteFile(m.path(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return os.Symlink(found.home, m.path(rabbitmq.RunHome))
}

// compileEpmd compiles the replacement for epmd with the cell's own Erlang, and returns that one's release.
func (m member) compileEpmd() (string, error) {
	const script = `{ok, _} = compile:file(belay_epmd, [report_errors]), ` +
		`io:put_chars(erlang:system_info(otp_release)), halt().`
	command := exec.Command("erl", "+S", "1", "+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none", "-boot",
		"no_dot_erlang", "-noinput", "-eval", script)
	command.Dir = m.path(rabbitmq.RunFolder)
	command.Env = append(os.Environ(), "HOME="+m.home())
	command.Stderr = os.Stderr
	output, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("erl: not found on this cell's PATH; install the Erlang that RabbitMQ needs")
	}
	if err != nil {
		os.Stderr.Write(output)
	}
	return strings.TrimSpace(string(output)), err
}

// readConf returns the member's settings in the order in which RabbitMQ reads them.
func (m member) readConf() (string, error) {
	folder := m.confFolder()
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	var conf strings.Builder
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".conf" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err != nil {
			return "", err
		}
		conf.WriteString(string(text) + "\n")
	}
	return conf.String(), nil
}
