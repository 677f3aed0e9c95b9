# frozen_string_literal: true

module PtbAdapter
  # Passes each case's result to ptb. A case that goes to a worker thread or process ends later than its file's turn.
  class Results
    # The last argument is how many cases the workers run at once.
    def initialize(channel, cases, fail_fast, workers)
      @channel = channel
      @cases = cases
      @fail_fast = fail_fast
      @workers = workers
      @lock = Mutex.new
      @case_ended = ConditionVariable.new
      @main_thread = Thread.current
      @with_workers = 0
      @waiting = Hash.new { |files, id| files[id] = [] }
      @worker_seconds = Hash.new(0.0)
      @broken = {}
      @file = nil
    end

    attr_writer :file

    def handed_to_worker(suite, name)
      @lock.synchronize do
        @with_workers += 1
        @waiting[@cases.name_of(suite.name, name)] << @file
        @worker_seconds[@file] += 1e-6
      end
    end

    def wait_for_idle_worker
      @lock.synchronize { @case_ended.wait(@lock) while @with_workers >= @workers }
    end

    def began(suite, name)
      id = @cases.name_of(suite.name, name)
      @lock.synchronize { @channel.emit(:began, @waiting.fetch(id, []).first || @file, id: id) }
    end

    # A case in a worker costs the node only that worker's share of the time.
    def ended(result)
      id = @cases.name_of(result.respond_to?(:klass) ? result.klass : result.class.name, result.name)
      @lock.synchronize do
        file = @waiting.fetch(id, []).shift
        @worker_seconds[file] += result.time.to_f.abs if file
        report(result, file || @file, id, file && (result.time.to_f.abs / @workers))
        @with_workers -= 1 unless Thread.current == @main_thread
        @case_ended.signal
      end
    end

    # Whether a failure came under a name that is no case of the file, as that of minitest-hooks' before_all does.
    def broken?(file)
      @broken.key?(file)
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

    def report(result, file, id, seconds)
      return @channel.emit(result.skipped? ? :skipped : :passed, file, id: id, seconds: seconds) if result.skipped? || result.passed?

      @broken[file] = true unless @cases.include?(file, id)
      @channel.emit(:failed, file, id: id, seconds: seconds, text: result.to_s)
      @channel.emit(:halted, text: "--fail-fast") if @fail_fast
    end
  end
end
