def saw(name)
  File.write(ENV["SEEN"], "#{name}\n", mode: "a")
end

def note(text)
  File.write("#{ENV["SEEN"]}.notes", "#{text}\n", mode: "a")
end

def first?(name)
  Dir.mkdir("#{ENV["MARKS"]}/#{name}")
  true
rescue Errno::EEXIST
  false
end

def gate(name)
  first?("at-#{name}")
  sleep 0.02 until File.exist?("#{ENV["MARKS"]}/open-#{name}")
end
