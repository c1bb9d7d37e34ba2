// Command bench measures how fast belay starts instances, beside starting them bare, and how much memory
// it takes itself. Run it from the repository's root, with `go run ./bench`. It uses only loopback.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

func main() {
	instances := flag.Int("instances", 50, "how many instances to start")
	rounds := flag.Int("rounds", 9, "how many times to measure")
	flag.Parse()
	if *instances < 1 || *instances > 2000 || *rounds < 1 {
		log.Fatal("give from 1 to 2000 instances, and at least one round")
	}
	if err := run(*instances, *rounds); err != nil {
		log.Fatal(err)
	}
}

func run(instances, rounds int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "belay-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	build := exec.CommandContext(ctx, "go", "build", "-o", dir+"/", "./cmd/belay", "./bench/app")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("build, which must be from the repository's root: %w", err)
	}

	var bare, managed, idle, loaded []float64
	for round := range rounds {
		took, err := startBare(ctx, filepath.Join(dir, "app"), instances)
		if err != nil {
			return fmt.Errorf("start bare: %w", err)
		}
		result, err := startManaged(ctx, dir, filepath.Join(dir, fmt.Sprint("data", round)), instances)
		if err != nil {
			return fmt.Errorf("start under belay: %w", err)
		}
		bare, managed = append(bare, milliseconds(took)), append(managed, milliseconds(result.took))
		idle, loaded = append(idle, result.idleMB), append(loaded, result.loadedMB)
	}

	fmt.Printf("%d instances, %d cores, median (least to most) of %d rounds\n", instances, runtime.NumCPU(), rounds)
	fmt.Printf("all answering, started bare   %s\n", summary(bare, "ms"))
	fmt.Printf("all answering, under belay    %s, %.1f times bare\n", summary(managed, "ms"), median(managed)/median(bare))
	fmt.Printf("belay's memory (PSS), idle    %s\n", summary(idle, "MB"))
	fmt.Printf("with the instances            %s, %.2f MB more for each\n", summary(loaded, "MB"), (median(loaded)-median(idle))/float64(instances))
	return nil
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func summary(values []float64, unit string) string {
	return fmt.Sprintf("%.0f %s (%.0f to %.0f)", median(values), unit, slices.Min(values), slices.Max(values))
}
