# frozen_string_literal: true

# ptb's adapter for Minitest. The command loads its test files as usual, and this replaces the step
# that runs them: it then runs the cases of the files that ptb names, batch by batch, inside one report.
#
# Every file is loaded because any file can add cases to a class of another, by reopening it, its
# parent or a module. A node that loaded only its own files would skip those cases unnoticed.

require_relative "ptb_cases"
require_relative "ptb_catalog"
require_relative "ptb_channel"
require_relative "ptb_ending"
require_relative "ptb_results"
require_relative "ptb_steering"

module PtbAdapter
  OLDEST_MINITEST = "5.11"

  # One run of Minitest, which serves all of a node's batches.
  class Suite
    def initialize(channel, catalog, reporter, options)
      @channel = channel
      @catalog = catalog
      @reporter = reporter
      @by_file = catalog.cases
      @cases = Cases.new(channel, @by_file, options)
      @results = Results.new(channel, @cases, options[:fail_fast], workers && !forks? ? workers.size : 1)
      @interrupt = options[:fail_fast] ? "--fail-fast" : "an interrupt"
      @workers_began = nil
      @ended = @broken = false
      intercept
    end

    # The block runs Minitest's known classes.
    def run(&run_suites)
      @channel.name_unlisted(@by_file.reject { |_, suites| suites.empty? }.keys)
      @channel.emit(:one_batch, text: "the tests fork workers of their own, as Rails's parallelize does") if forks?
      batch = @channel.first_batch
      until batch.empty?
        run_batch(batch, &run_suites)
        break if forks? # Minitest waits for the workers, and then has its reporter report

        wait_for_threads
        batch = @channel.next_batch
      end
      @ended = true
    rescue Interrupt
      @channel.emit(:halted, text: @interrupt)
      raise
    end

    # Comes after the other after_run hooks, unless one of them has raised.
    def after_run
      return unless @ended && !@broken && @reporter.reporters.all? { |reporter| reporter.passed? || counts_cases?(reporter) }

      Ending.expect(@channel, @reporter.passed? ? 0 : 1)
    end

    def close_workers_files
      return unless @workers_began

      @results.share_among_workers(PtbAdapter.now - @workers_began).each { |file, seconds| close(file, seconds) }
      @workers_began = nil
    end

    # The JUnitReporter of the minitest-reporters gem writes a file for each class.
    def name_reports
      return unless defined?(Minitest::Reporters) && Minitest::Reporters.respond_to?(:reporters)

      Array(Minitest::Reporters.reporters).select { |reporter| reporter.class.name =~ /junit/i }.each do |reporter|
        folder = reporter.instance_variable_get(:@reports_path)
        Dir.glob("*.xml", base: folder).each { |name| @channel.emit(:report, File.join(folder, name)) } if folder
      end
    end

    private

    # Any other reporter that fails the run may have a reason of its own. The second kind is of the minitest-reporters gem.
    def counts_cases?(reporter)
      reporter.is_a?(Minitest::StatisticsReporter) || reporter.class.name.to_s.end_with?("::DelegateReporter")
    end

    def intercept
      suite = self
      results = @results
      @reporter.define_singleton_method(:prerecord) { |klass, name| results.began(klass, name).then { super(klass, name) } }
      @reporter.define_singleton_method(:record) { |result| results.ended(result).then { super(result) } }
      @reporter.define_singleton_method(:report) { suite.close_workers_files.then { super() }.tap { suite.name_reports } }
      workers&.define_singleton_method(:<<) { |work| results.handed_to_worker(*work.first(2)).then { super(work) } }
      # Minitest would queue all cases at once, and ptb could then neither cut nor stop them.
      @cases.before_asking = results.method(:wait_for_idle_worker) if workers && !forks?
    end

    # Since version 7, Rails wraps the real executor, and leaves it unused for a small suite.
    def workers
      executor = Minitest.parallel_executor
      return executor unless executor.respond_to?(:parallelized?, true)

      executor.send(:parallel_executor) if executor.send(:parallelized?)
    end

    def forks?
      workers && !workers.is_a?(Minitest::Parallel::Executor)
    end

    # As in a plain run, the classes that run in parallel come last, so that they don't overlap the others.
    def run_batch(batch, &run_suites)
      files, ignored = batch.partition { |file| @by_file.key?(file) }
      ignored.each { |file| @channel.emit(:ignored, file) }
      classes = @cases.begin_batch(files)
      @serial_seconds = {}
      classes.each do |file, (serial, parallel)|
        @serial_seconds[file] = run_classes(file, serial, &run_suites)
        close(file, 0) if parallel.empty? && !@results.used_workers?(file)
      end
      @workers_began = PtbAdapter.now
      classes.each do |file, (_, parallel)|
        seconds = run_classes(file, parallel, &run_suites)
        close(file, seconds) unless parallel.empty? || @results.used_workers?(file)
      end
    end

    # Returns the seconds that it took.
    def run_classes(file, classes, &run_suites)
      began = PtbAdapter.now
      @channel.emit(:began, @results.file = file) if classes.any?
      classes.each { |klass| @cases.run(file, klass, &run_suites) }
      PtbAdapter.now - began
    end

    def wait_for_threads
      if @serial_seconds.keys.any? { |file| @results.used_workers?(file) }
        workers.shutdown
        workers.start
      end
      close_workers_files
    end

    def close(file, parallel_seconds)
      broken = @catalog.broken?(file) || @results.broken?(file)
      @broken ||= broken
      @channel.emit(broken ? :broken : :finished, file, seconds: @serial_seconds[file] + parallel_seconds)
    end
  end

  # Hooks that are in place while the command loads its files.
  module Loading
    # Sits between Object and Kernel, where it doesn't disturb the gems that wrap Kernel#require.
    module Require
      private

      def require(feature)
        CATALOG.requiring(feature) { super(feature) }
      end
    end

    # For Minitest::Runnable and its subclasses.
    module Definitions
      def inherited(suite)
        CATALOG.opened(suite) if TRACE.enabled?
        super
      end

      def method_added(name)
        CATALOG.defined(self, name) if TRACE.enabled? && name.to_s.start_with?("test_")
        super
      end
    end

    def self.class_opened(mod)
      case PtbAdapter.name_of(mod)
      when "Minitest::Runnable"
        mod.singleton_class.prepend(Definitions)
        Minitest.singleton_class.prepend(Runner)
        Minitest.after_run { Runner.suite&.after_run } if Minitest.respond_to?(:after_run) # the first to be added runs last
        @runnable = mod
      when "MiniTest::Unit"
        CHANNEL.open("Minitest")
        CHANNEL.need_version("Minitest", "4", OLDEST_MINITEST)
      else
        CATALOG.opened(mod) if defined?(@runnable) && @runnable > mod
      end
    end

    def self.finish
      TRACE.disable
      Require.send(:remove_method, :require)
    end
  end

  # Takes over the first run of a process. One that a test starts is left alone.
  module Runner
    class << self
      attr_accessor :suite
    end

    # Minitest 6 calls the same step run_all_suites.
    %i[__run run_all_suites].each do |step|
      define_method(step) do |reporter, options|
        next super(reporter, options) unless Runner.take_over?

        Runner.suite = Suite.new(CHANNEL, CATALOG, reporter, options)
        Runner.suite.run { super(reporter, options) }
      end
    end

    # Workers fork after this, and derive their names in SimpleCov from the parent's.
    def init_plugins(*)
      super.tap { CHANNEL.name_coverage }
    end

    # A filter may match nothing on this node. ptb fails the job if it matches nothing on any.
    def empty_run!(*)
      true
    end

    # A Rakefile may require minitest/autorun, though the tests run in a child process.
    def self.take_over?
      return false unless TRACE.enabled?

      Loading.finish
      return false if Channel.taken? && Minitest::Runnable.runnables.all? { |suite| suite.runnable_methods.empty? } && !CHANNEL.open?

      CHANNEL.open("Minitest")
      CHANNEL.need_version("Minitest", Minitest::VERSION, OLDEST_MINITEST)
      exited = CATALOG.exited_in
      CHANNEL.refuse("#{CHANNEL.relative(exited)} called exit while the command was loading the tests; remove that call") if exited
      true
    end
  end

  if FOLDER
    CHANNEL = Channel.new
    CATALOG = Catalog.new(CHANNEL)
    TRACE = TracePoint.trace(:class, :raise) do |trace|
      if trace.event == :class
        Loading.class_opened(trace.self)
      elsif trace.raised_exception.is_a?(SystemExit)
        CATALOG.exiting
      end
    end
    Loading.class_opened(Minitest::Runnable) if defined?(Minitest::Runnable) # ruby -r comes before RUBYOPT
    Object.include(Loading::Require)
  end
end
