package main

import (
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// init starts a CPU profile if BENCH_PROFILE names a file. SIGUSR1 completes it, and ends the process.
// It is an init because the benchmark also adds this file to synservice, whose main does not know of it.
func init() {
	name := os.Getenv("BENCH_PROFILE")
	if name == "" {
		return
	}
	file, err := os.Create(name)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGUSR1)
	go func() {
		<-stop
		pprof.StopCPUProfile()
		os.Exit(0)
	}()
}
