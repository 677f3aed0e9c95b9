# frozen_string_literal: true

# ptb's adapter for Minitest. The command loads its test files as usual, and this replaces the step
# that runs them: it then runs the cases of the files that ptb names, batch by batch, inside one report.
#
# Every file is loaded because any file can add cases to a class of another, by reopening it, its
# parent or a module. A node that loaded only its own files would skip those cases unnoticed.

require_relative "ptb_catalog"
require_relative "ptb_channel"

module PtbAdapter
  OLDEST_MINITEST = "5.11"

  # Passes each case's result to ptb. A case that goes to a worker thread or process ends later than its file's turn.
  class Results
    def initialize(channel, fail_fast)
      @channel = channel
      @fail_fast = fail_fast
      @lock = Mutex.new
      @waiting = Hash.new { |files, id| files[id] = [] }
      @worker_seconds = Hash.new(0.0)
      @file = nil
    end

    attr_writer :file

    def handed_to_worker(suite, name)
      @lock.synchronize do
        @waiting["#{suite.name}##{name}"] << @file
        @worker_seconds[@file] += 1e-6
      end
    end

    def began(suite, name)
      id = "#{suite.name}##{name}"
      @lock.synchronize { @channel.emit(:began, @waiting.fetch(id, []).first || @file, id: id) }
    end

    def ended(result)
      id = "#{result.respond_to?(:klass) ? result.klass : result.class.name}##{result.name}"
      @lock.synchronize do
        file = @waiting.fetch(id, []).shift
        @worker_seconds[file] += result.time.to_f.abs if file
        @channel.emit(outcome(result), file || @file, id: id)
        @channel.emit(:halted, text: "--fail-fast") if @fail_fast && outcome(result) == :failed
      end
    end

    def used_workers?(file)
      @lock.synchronize { @worker_seconds.key?(file) }
    end

    # Divides the time among the files whose cases the workers have all ended.
    def share_among_workers(seconds)
      total = @worker_seconds.values.sum
      unfinished = @waiting.values.flatten
      shares = @worker_seconds.transform_values { |own| seconds * own / total }
      [@worker_seconds, @waiting].each(&:clear)
      shares.reject { |file, _| unfinished.include?(file) }
    end

    private

    def outcome(result)
      return :skipped if result.skipped?

      result.passed? ? :passed : :failed
    end
  end

  # One run of Minitest, which serves all of a node's batches.
  class Suite
    def initialize(channel, catalog, reporter, options)
      @channel = channel
      @catalog = catalog
      @reporter = reporter
      @cases = catalog.cases
      @results = Results.new(channel, options[:fail_fast])
      @random = Random.new(options[:seed].to_i)
      @interrupt = options[:fail_fast] ? "--fail-fast" : "an interrupt"
      @selected = @workers_began = nil
      intercept
    end

    # The block runs Minitest's known classes.
    def run(&run_suites)
      @channel.name_unlisted(@cases.reject { |_, suites| suites.empty? }.keys)
      @channel.emit(:one_batch, text: "the tests fork workers of their own, as Rails's parallelize does") if forks?
      batch = @channel.first_batch
      until batch.empty?
        run_batch(batch, &run_suites)
        break if forks? # Minitest waits for the workers, and then has its reporter report

        wait_for_threads
        batch = @channel.next_batch
      end
    rescue Interrupt
      @channel.emit(:halted, text: @interrupt)
      raise
    end

    def narrow(suite, names)
      @selected&.key?(suite) ? names & @selected[suite] : names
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

    def intercept
      suite = self
      results = @results
      @reporter.define_singleton_method(:prerecord) { |klass, name| results.began(klass, name).then { super(klass, name) } }
      @reporter.define_singleton_method(:record) { |result| results.ended(result).then { super(result) } }
      @reporter.define_singleton_method(:report) { suite.close_workers_files.then { super() }.tap { suite.name_reports } }
      workers&.define_singleton_method(:<<) { |work| results.handed_to_worker(*work.first(2)).then { super(work) } }
      narrowing = Module.new { define_method(:runnable_methods) { suite.narrow(self, super()) } }
      divided = @cases.values.flat_map(&:keys).group_by(&:itself).select { |_, files| files.size > 1 }.keys
      divided.each { |klass| klass.singleton_class.prepend(narrowing.dup) }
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
      ignored, files = batch.shuffle(random: @random).partition { |file| !@cases.key?(file) }
      ignored.each { |file| @channel.emit(:ignored, file) }
      @serial_seconds = {}
      files.each { |file| run_serial(file, &run_suites) }
      @workers_began = PtbAdapter.now
      files.each { |file| run_parallel(file, &run_suites) }
    end

    def run_serial(file, &run_suites)
      began = PtbAdapter.now
      run_suites_of(file, @cases[file].reject { |klass, _| parallel?(klass) }, &run_suites)
      @serial_seconds[file] = PtbAdapter.now - began
      close(file, 0) unless @results.used_workers?(file) || @cases[file].any? { |klass, _| parallel?(klass) }
    end

    def run_parallel(file, &run_suites)
      cases = @cases[file].select { |klass, _| parallel?(klass) }
      return if cases.empty?

      began = PtbAdapter.now
      run_suites_of(file, cases, &run_suites)
      close(file, PtbAdapter.now - began) unless @results.used_workers?(file)
    end

    def parallel?(klass)
      %i[run_order test_order].any? { |order| klass.respond_to?(order) && klass.public_send(order) == :parallel }
    end

    def run_suites_of(file, cases)
      return if cases.empty?

      known = Minitest::Runnable.runnables.dup
      @channel.emit(:began, @results.file = file)
      Minitest::Runnable.runnables.replace((@selected = cases).keys)
      yield
    ensure
      Minitest::Runnable.runnables.replace(known) if known
      @selected = nil
    end

    def wait_for_threads
      if @serial_seconds.keys.any? { |file| @results.used_workers?(file) }
        workers.shutdown
        workers.start
      end
      close_workers_files
    end

    def close(file, parallel_seconds)
      @channel.emit(@catalog.broken?(file) ? :broken : :finished, file, seconds: @serial_seconds[file] + parallel_seconds)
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
    # Minitest 6 calls the same step run_all_suites.
    %i[__run run_all_suites].each do |step|
      define_method(step) do |reporter, options|
        next super(reporter, options) unless Runner.take_over?

        Suite.new(CHANNEL, CATALOG, reporter, options).run { super(reporter, options) }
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
