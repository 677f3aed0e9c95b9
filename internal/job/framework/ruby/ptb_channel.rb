# frozen_string_literal: true

# What the Ruby adapters share: the pipes to ptb, and the files of the run.
#
# This is loaded before Bundler, so it requires nothing. Even json is a gem, and
# activating one version of it here would clash with the one in the project's lock file.
module PtbAdapter
  FOLDER = ENV.fetch("PTB_ADAPTER", nil)
  CLOCK = Process.method(:clock_gettime) # taken before Timecop or a mock can replace it
  TOP_LEVEL = ["<top (required)>", "<main>"].freeze # Bootsnap labels every file as the latter

  def self.now
    CLOCK.call(Process::CLOCK_MONOTONIC)
  end

  # One spelling for each file, whatever the links in its folder and the locale's encoding.
  def self.canonical(path)
    File.join(File.realpath(File.dirname(path)).b, File.basename(path).b).force_encoding(Encoding::UTF_8)
  rescue SystemCallError
    File.expand_path(path).dup.force_encoding(Encoding::UTF_8)
  end

  # The file whose top level is running now: the innermost, if one file has required another.
  def self.loading_file
    frame = caller_locations.find { |location| TOP_LEVEL.include?(location.label) && location.absolute_path }
    frame && canonical(frame.path)
  end

  # A class's real name, even if the class overrides the method.
  def self.name_of(mod)
    Module.instance_method(:name).bind(mod).call
  end

  # Valid UTF-8, whatever the value's own encoding.
  def self.text(value)
    value.to_s.dup.force_encoding(Encoding::UTF_8).scrub("?")
  end

  # The part of JSON that ptb and its adapters exchange.
  module Json
    STRING = /"(?:[^"\\]|\\.)*"/.freeze
    ESCAPES = { "b" => "\b", "f" => "\f", "n" => "\n", "r" => "\r", "t" => "\t" }.freeze

    def self.strings(text)
      text.dup.force_encoding(Encoding::UTF_8).scan(STRING).map do |string|
        string[1..-2].gsub(/\\u\h{4}|\\./) do |escape|
          escape.size > 2 ? [escape[2, 4].hex].pack("U") : ESCAPES.fetch(escape[1], escape[1])
        end
      end
    end

    # The strings in one field of an object.
    def self.field(text, name)
      strings(text[/"#{name}":(\[(?:#{STRING},?)*\]|#{STRING})/, 1] || "")
    end

    # A list of hashes whose values are text.
    def self.objects(list)
      "[#{list.map { |fields| "{#{fields.map { |name, value| "\"#{name}\":#{quote(value)}" }.join(',')}}" }.join(',')}]"
    end

    def self.quote(value)
      "\"#{PtbAdapter.text(value).gsub(/["\\\x00-\x1f]/) { |character| format('\\u%04x', character.ord) }}\""
    end
  end

  # The conversation with ptb. Files are known by their canonical paths.
  class Channel
    OUTCOMES = %i[passed failed skipped].freeze

    def initialize
      start = File.read(File.join(FOLDER, "start.json"), mode: "rb").force_encoding(Encoding::UTF_8)
      @paths = Json.field(start, "all").to_h { |path| [PtbAdapter.canonical(path), path] }
      @first_batch = Json.field(start, "files").map { |path| PtbAdapter.canonical(path) }
      @label = Json.field(start, "label").first
      @root = PtbAdapter.text("#{File.realpath(Dir.pwd)}/")
      @steered = start.include?('"steered":true')
      @lock = Mutex.new
      @quoted = {}
      @began = {}
      @events = @named = @pid = nil
    end

    attr_reader :first_batch

    def steered?
      @steered
    end

    def all
      @all ||= @paths.keys.sort
    end

    def listed?(file)
      @paths.key?(file)
    end

    # Makes this the process that serves ptb. Any Ruby that it starts from now on runs without the adapter.
    def open(framework)
      return if open?

      @pid = Process.pid
      @events = File.open(File.join(FOLDER, "events"), "wb")
      @events.sync = true
      @answers = File.open(File.join(FOLDER, "answers"), "rb")
      leave_environment
      Dir.mkdir(File.join(FOLDER, "taken"))
    rescue Errno::EEXIST
      refuse("the command starts #{framework} more than once; give ptb a command that starts it once")
    end

    def open?
      !@events.nil?
    end

    def self.taken?
      File.exist?(File.join(FOLDER, "taken"))
    end

    def emit(kind, file = nil, id: nil, seconds: nil, text: nil, cases: nil)
      return unless Process.pid == @pid # a test has forked

      seconds = time_case(kind, id, seconds) if id
      line = +"{\"event\":\"#{kind}\""
      line << ",\"file\":" << (@quoted[file] ||= Json.quote(@paths.fetch(file, file))) if file
      line << ",\"case\":" << Json.quote(id) if id
      line << ",\"seconds\":#{seconds.to_f}" if seconds
      line << ",\"text\":" << Json.quote(text) if text
      line << ",\"cases\":" << Json.objects(cases) if cases
      @lock.synchronize { @events.write(line << "}\n") }
    end

    # Sends an event that ptb answers with a list.
    def request(kind, file = nil, id: nil)
      return [] unless Process.pid == @pid

      emit(kind, file, id: id)
      Json.strings(@answers.gets("\n") || "")
    end

    # The next files, or none when the node is done.
    def next_batch
      request(:next).map { |path| PtbAdapter.canonical(path) }
    end

    def refuse(text)
      emit(:refused, text: text)
      exit!(1)
    end

    def need_version(framework, version, oldest)
      return if (version.split(".").map(&:to_i) <=> oldest.split(".").map(&:to_i)) >= 0

      refuse("#{framework} #{version} is too old for --framework; upgrade to #{oldest} or later, or leave the flag out")
    end

    # Takes the test files of a plain run, and names those that this run lacks.
    def name_unlisted(files)
      files.each { |file| emit(:unlisted, file) unless listed?(file) }
    end

    def relative(file)
      file.delete_prefix(@root)
    end

    # A case's name without what differs from one process to the next: the project's folder, and objects' addresses.
    def case_name(text)
      PtbAdapter.text(text).gsub(@root, "").gsub(/:0x\h{8,}/, "")
    end

    # SimpleCov keeps one result for each name, so a node's later process would replace the first one's.
    def name_coverage
      return if @named || !defined?(::SimpleCov) || !::SimpleCov.respond_to?(:command_name)

      @named = ::SimpleCov.command_name("#{::SimpleCov.command_name} #{@label}")
    end

    private

    # A case's time runs from its event "began" to its outcome, unless the adapter knows it better.
    def time_case(kind, id, seconds)
      @lock.synchronize do
        began = @began.delete(id)
        @began[id] = PtbAdapter.now if kind == :began
        seconds || (PtbAdapter.now - began if began && OUTCOMES.include?(kind))
      end
    end

    # Bundler keeps copies of the environment, which Bundler.with_original_env would bring back.
    def leave_environment
      $LOAD_PATH.delete(FOLDER)
      [ENV, (::Bundler::ORIGINAL_ENV if defined?(::Bundler::ORIGINAL_ENV))].compact.reject(&:frozen?).each do |env|
        env.delete("PTB_ADAPTER")
        ["", "BUNDLER_ORIG_"].each do |prefix|
          remove(env, "#{prefix}RUBYOPT", " ", "-rptb_adapter")
          remove(env, "#{prefix}RUBYLIB", ":", FOLDER)
        end
      end
    end

    def remove(env, name, separator, part)
      rest = env.fetch(name, "").b.split(separator) - [part.b]
      rest.empty? ? env.delete(name) : env.store(name, rest.join(separator))
    end
  end
end
