# frozen_string_literal: true

module PtbAdapter
  # A plain run loads every spec file before any hook runs. So that a later batch defines the same
  # examples, it is loaded with the environment and the current folder that loading last left.
  class LoadingState
    def initialize
      @env = @folder = nil
      @tests_running = false
    end

    # Call this when loading is over, and the tests are about to run.
    def remember
      @env = ENV.to_h
      @folder = current_folder
      @tests_running = true
    end

    # Undoes the tests' changes during the block. They then go on top of the block's own, as they would in a plain run.
    def restored
      return yield unless @tests_running

      changes = difference(@env, ENV.to_h)
      folder = current_folder
      moved = folder != @folder
      begin
        @tests_running = false
        apply(difference(ENV.to_h, @env), moved && @folder)
        yield
      ensure
        remember
        apply(changes, moved && folder)
      end
    end

    private

    # A variable that is gone has the value nil.
    def difference(old, new)
      (old.keys | new.keys).reject { |name| old[name] == new[name] }.to_h { |name| [name, new[name]] }
    end

    def apply(variables, folder)
      variables.each { |name, value| ENV[name] = value }
      Dir.chdir(folder) if folder
    end

    def current_folder
      Dir.pwd
    rescue Errno::ENOENT # a test has removed it
      nil
    end
  end
end
