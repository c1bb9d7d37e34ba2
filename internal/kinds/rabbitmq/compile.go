package rabbitmq

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/compiled"
)

const (
	// A node replays its logs, and may wait for its peers, before it listens.
	startTimeout = 15 * time.Minute
	// AMQP connections never end by themselves. before_stop closes them, in a way that clients understand.
	drainTimeout = time.Second
	stopTimeout  = 2 * time.Minute
)

const noScaleDown = "RabbitMQ would lose the queues and the replicas on that node; " +
	"move to a new, smaller cluster instead, or stop them all with `belay delete`, which keeps the volumes"

// essentialPlugins are always enabled, as under the operator.
var essentialPlugins = []string{"rabbitmq_management", "rabbitmq_prometheus"}

// compile returns the app that runs a cluster, with neither a count nor routes.
func (c cluster) compile() *model.Manifest {
	c.Plugins = compiled.Set(c.Plugins)
	c.Tags = compiled.Set(c.Tags)
	spec := &model.Spec{
		Command:    command(Start),
		User:       c.User,
		Env:        c.env(),
		ExtraPorts: c.TLS.extraPorts(),
		// A node listens last of all, once it has joined and recovered.
		Ready:        &model.Probe{Check: &model.Probe_Tcp{Tcp: true}},
		Memory:       cmp.Or(c.MemoryRequest, c.MemoryLimit),
		Tags:         c.Tags,
		StartTimeout: durationpb.New(startTimeout),
		DrainTimeout: durationpb.New(drainTimeout),
		StopTimeout:  compiled.StopTimeout(c.GraceSeconds, stopTimeout),
		Files:        c.files(),
		Stateful: &model.Stateful{
			Hooks:       c.hooks(),
			MayStop:     command(MayStop),
			BeforeStop:  command(Drain),
			Origin:      kindName,
			Source:      compiled.Source(c),
			NoScaleDown: noScaleDown,
			Paused:      c.Paused,
		},
	}
	if c.Installation != "" {
		spec.Command = command(Start, model.Escape(c.Installation))
	}
	if c.Image != "" {
		c.useImage(spec)
	}
	m := &model.Manifest{Name: c.Name, Spec: spec, GeneratedSecrets: []string{c.Name + "-erlang-cookie"}}
	if c.ExternalSecret == "" {
		m.GeneratedSecrets = append(m.GeneratedSecrets, c.Name+"-password", c.Name+"-username")
	}
	return m
}

// useImage leaves out the image's entrypoint, whose work is to give up root.
func (c cluster) useImage(spec *model.Spec) {
	spec.Image = c.Container()
	spec.User = cmp.Or(c.User, imageUser)
	spec.Stateful.Volume = imageVolume
	spec.MemoryLimit = c.MemoryLimit
	spec.ExtraPorts = append(spec.ExtraPorts, ReplicationPort)
	for i := range ToolPorts {
		spec.ExtraPorts = append(spec.ExtraPorts, ToolPort+strconv.Itoa(i+1))
	}
}

var command = compiled.Commands(Command)

func (c cluster) env() map[string]string {
	path := "${BELAY_VOLUME}/" + RunHome + "/sbin:"
	if c.Installation != "" {
		path += model.Escape(c.Installation) + "/bin:" // It may bring its own Erlang.
	}
	env := map[string]string{"PATH": path + "${BELAY_PATH}", "RABBITMQ_CONF_ENV_FILE": "${BELAY_VOLUME}/" + RunEnvFile}
	mounts := c.mounts()
	for name, value := range c.Env {
		env[name] = relocate(value, mounts)
	}
	return env
}

func (c cluster) hooks() map[string]*model.Hook {
	hooks := map[string]*model.Hook{
		// It follows a rollout too, since a node that cannot have the new plugins boots with its old ones.
		SetPlugins: {
			Command: command(SetPlugins),
			RunOn:   model.RunOn_RUN_ON_EACH,
			After:   model.Occasion_OCCASION_ROLLOUT,
		},
		EnableFeatureFlags: compiled.Once(command(EnableFeatureFlags), model.Occasion_OCCASION_CREATE),
	}
	if !c.SkipPostDeploySteps {
		hooks[Rebalance] = compiled.Once(command(Rebalance), model.Occasion_OCCASION_ROLLOUT)
	}
	if c.AutoEnableAllFeatureFlags {
		hooks["enable-new-feature-flags"] = compiled.Once(command(EnableFeatureFlags), model.Occasion_OCCASION_ROLLOUT)
	}
	return hooks
}

func (c cluster) files() map[string]*model.File {
	user := "default_user = " + model.SecretReference(c.Name+"-username") + "\ndefault_pass = " +
		model.SecretReference(c.Name+"-password") + "\n"
	if c.ExternalSecret != "" {
		user = model.SecretReference(c.ExternalSecret+".default_user.conf") + "\n"
	}
	files := map[string]*model.File{
		CookieFile: {Content: model.SecretReference(c.Name + "-erlang-cookie")},
		PluginsFile: {
			Content:  strings.Join(compiled.Set(slices.Concat(essentialPlugins, c.Plugins)), "\n") + "\n",
			OnChange: SetPlugins,
		},
		userFile: {Content: user},
	}
	mounts := c.mounts()
	for path, content := range mounts {
		if isConf(path) {
			content = relocate(content, mounts)
		}
		files[path[1:]] = &model.File{Content: content}
	}
	for path, content := range map[string]string{
		defaultsFile: c.defaults() + c.TLS.listenerConf(c.Image != ""), additionalFile: c.AdditionalConfig,
		AdvancedFile: c.AdvancedConfig, EnvFile: c.EnvConfig, InetFile: c.ErlangInetConfig,
	} {
		if content != "" {
			files[path] = &model.File{Content: relocate(strings.TrimSuffix(content, "\n")+"\n", mounts)}
		}
	}
	return files
}

// mounts adds the certificates to the user's own.
func (c cluster) mounts() map[string]string {
	mounts := map[string]string{}
	maps.Copy(mounts, c.Mounts)
	if name := c.TLS.SecretName; name != "" {
		mounts[certPath] = model.SecretReference(name + ".tls.crt")
		mounts[keyPath] = model.SecretReference(name + ".tls.key")
	}
	if name := c.TLS.CASecretName; name != "" {
		mounts[caPath] = model.SecretReference(name + ".ca.crt")
	}
	return mounts
}
