# frozen_string_literal: true

module PtbAdapter
  # Knows each file's cases, and has Minitest run those of one class at a time, except the ones that ptb has dropped.
  class Cases
    # Takes what Catalog#cases gives, and Minitest's options.
    def initialize(channel, by_file, options)
      @channel = channel
      @by_file = by_file
      @options = options
      @steering = Steering.new(channel)
      @random = Random.new(options[:seed].to_i)
      @known = Hash.new { |names, klass| names[klass] = [] }.compare_by_identity
      by_file.each_value { |classes| classes.each { |klass, methods| @known[klass].concat(methods) } }
      @hooked = {}.compare_by_identity
      @file = @klass = @unasked = @before_asking = nil
    end

    attr_writer :before_asking

    def name_of(class_name, method)
      @channel.case_name("#{class_name}##{method}")
    end

    def include?(file, name)
      @by_file.fetch(file, {}).any? { |klass, methods| methods.any? { |method| name_of(klass.name, method) == name } }
    end

    # For each file in running order, its classes in running order: first those that run one by one, then those that run in parallel.
    def begin_batch(files)
      @steering.begin_batch
      files.shuffle(random: @random).to_h do |file|
        classes = @by_file[file].keys.shuffle(random: @random).partition { |klass| !order?(klass, :parallel) }
        @steering.found(file) { classes.flatten.flat_map { |klass| cases_of(file, klass) } }
        [file, classes]
      end
    end

    # The block runs Minitest's known classes. A class that leaves out selected cases of its own accord has skipped them.
    def run(file, klass, &run_suites)
      @unasked = @channel.steered? ? cases_of(file, klass).to_h { |found| [found[:name], true] } : {}
      return if @unasked.any? && !@steering.any_left?(file, @unasked.keys)

      alone(file, klass, &run_suites)
      @unasked.each_key { |name| @channel.emit(:skipped, file, id: name) unless @steering.dropped?(file, name) }
    end

    # Minitest gave the catalog its order. A method that the class has gained since then belongs to no file, and stays.
    def narrow(klass, methods)
      return methods unless klass.equal?(@klass)

      own = (@by_file[@file][klass] & methods).reject { |method| @steering.dropped?(@file, name_of(klass.name, method)) }
      own + (methods - @known[klass])
    end

    def start?(klass, method)
      return true unless klass.equal?(@klass)

      @before_asking&.call
      @unasked.delete(name = name_of(klass.name, method))
      @steering.start?(@file, name)
    end

    private

    def alone(file, klass)
      known = Minitest::Runnable.runnables.dup
      @hooked[klass] ||= klass.singleton_class.prepend(hooks_for(klass))
      @file = file
      Minitest::Runnable.runnables.replace([@klass = klass])
      yield
    ensure
      Minitest::Runnable.runnables.replace(known)
      @klass = nil
    end

    # A subclass inherits these, and gets its own as well. The step runs one case, or hands it to a worker.
    def hooks_for(klass)
      cases = self
      step = (minitest6? ? :run : :run_one_method) if @channel.steered?
      Module.new do
        define_method(:runnable_methods) { equal?(klass) ? cases.narrow(klass, super()) : super() }
        define_method(step) { |*args| super(*args) if !equal?(klass) || cases.start?(klass, args[1]) } if step
      end
    end

    # i_suck_and_my_tests_are_order_dependent! sets the order :alpha.
    def cases_of(file, klass)
      group = name_of(klass.name, "") if order?(klass, :alpha)
      selected(klass, @by_file[file][klass]).map { |method| { name: name_of(klass.name, method), group: group } }
    end

    def order?(klass, order)
      %i[run_order test_order].any? { |getter| klass.respond_to?(getter) && klass.public_send(getter) == order }
    end

    # Minitest applies --name and --exclude only as it runs a class, so this repeats its rule. Rails adds paths with :LINE.
    def selected(klass, methods)
      wanted = @options[minitest6? ? :include : :filter]
      wanted = Rails::TestUnit::Runner.compose_filter(klass, wanted) if defined?(Rails::LineFiltering) && klass.is_a?(Rails::LineFiltering)
      wanted, unwanted = [wanted, @options[:exclude]].map { |filter| pattern(filter) }
      methods.select { |method| (!wanted || matches?(wanted, klass, method)) && !matches?(unwanted, klass, method) }
    end

    def pattern(filter)
      source = filter[%r{/(.*)/}, 1] if filter.is_a?(String)
      source ? Regexp.new(source) : filter
    end

    def matches?(filter, klass, method)
      [method, "#{klass}##{method}"].grep(filter).any?
    end

    def minitest6?
      Minitest::VERSION.to_i >= 6
    end
  end
end
